-- A mix of what scripts do. The argument seeds the data and scales the work.
local state = tonumber(arg[1])
local size = 1500 + state % 7 * 100

local function draw(limit)
    state = (state * 1103515245 + 12345) % 2147483648
    return state // 256 % limit + 1
end

local function word()
    local letters = {}
    for i = 1, draw(4) + 1 do letters[i] = string.char(96 + draw(9)) end
    return table.concat(letters)
end

local function frequencies()
    local words, seen, ranked = {}, {}, {}
    for i = 1, size do words[i] = word() end
    for each in table.concat(words, " "):gmatch("%a+") do
        if not seen[each] then ranked[#ranked + 1] = each end
        seen[each] = (seen[each] or 0) + 1
    end
    table.sort(ranked, function(a, b) return seen[a] > seen[b] or seen[a] == seen[b] and a < b end)
    return ("%d %s"):format(#ranked, ranked[1]:upper())
end

local Tree = {}
Tree.__index = Tree

function Tree:insert(key)
    local side = key < self.key and "left" or "right"
    if self[side] then return self[side]:insert(key) end
    self[side] = setmetatable({key = key}, Tree)
end

function Tree:height()
    return 1 + math.max(self.left and self.left:height() or 0, self.right and self.right:height() or 0)
end

local function tree()
    local root = setmetatable({key = 5000}, Tree)
    for _ = 1, size do root:insert(draw(10000)) end
    return root:height()
end

local function orbit()
    local x, y, dx, dy = 1.0, 0.0, 0.0, 0.9 + draw(10) / 100
    for _ = 1, 3 * size do
        local pull = 0.01 / math.sqrt(x * x + y * y) / (x * x + y * y)
        dx, dy = dx - x * pull, dy - y * pull
        x, y = x + dx * 0.01, y + dy * 0.01
    end
    return math.floor(x * 100)
end

print(frequencies(), tree(), orbit())
