// Zoom and search for the flame graph that this script is embedded in. The picture is complete without it.
// Names come from the capture, so they only ever pass through textContent.
"use strict";

const svg = document.documentElement;
const byId = id => document.getElementById(id);
const [MARGIN, TOP, ROW, CHARACTER, NARROWEST, THIN] =
    ["margin", "top", "row", "character", "narrowest", "thin"].map(name => Number(svg.dataset[name]));

// In preorder: a frame's descendants are the deeper frames that follow it.
const frames = Array.from(byId("frames").children, element => {
    const [start, weight, depth] = element.dataset.at.split(" ").map(Number);
    const [title, box, label] = element.children;
    const summary = title.textContent.split("\n")[0];
    return {element, box, label, start, weight, depth, name: summary.slice(0, summary.lastIndexOf(" ("))};
});
const frameOf = new Map(frames.map(frame => [frame.element, frame]));
const hint = byId("details").textContent;
let zoomed = frames[0];

function shorten(name, width) {
    const room = Math.floor((width - 6) / CHARACTER);
    const characters = Array.from(name);
    if (characters.length <= room)
        return name;
    return room < 3 ? "" : characters.slice(0, room - 1).join("") + "\u2026";
}

function draw() {
    const pageWidth = Math.max(window.innerWidth - 16, 640);
    const scale = (pageWidth - 2 * MARGIN) / zoomed.weight;
    let deepest = 0;
    for (const frame of frames) {
        const left = Math.max(frame.start - zoomed.start, 0);
        const width = (Math.min(frame.start + frame.weight - zoomed.start, zoomed.weight) - left) * scale;
        if (width < NARROWEST) {
            frame.element.setAttribute("display", "none");
            continue;
        }
        frame.element.removeAttribute("display");
        frame.element.classList.toggle("caller", frame.depth < zoomed.depth);
        frame.element.classList.toggle("thin", width < THIN);
        frame.box.setAttribute("x", MARGIN + left * scale);
        frame.box.setAttribute("width", width);
        frame.label.setAttribute("x", MARGIN + left * scale + 4);
        frame.label.textContent = shorten(frame.name, width);
        deepest = Math.max(deepest, frame.depth);
    }
    svg.removeAttribute("viewBox");
    svg.setAttribute("width", pageWidth);
    svg.setAttribute("height", TOP + (deepest + 1) * ROW + MARGIN);
    byId("controls").setAttribute("x", pageWidth - MARGIN - byId("controls").getAttribute("width"));
    byId("reset").disabled = zoomed === frames[0];
}

function zoom(frame) {
    zoomed = frame;
    draw();
}

// C++ names are full of brackets and stars, so the text counts both as typed and as a regular expression.
function matcher(text) {
    try {
        const pattern = new RegExp(text, "i");
        return name => name.includes(text) || pattern.test(name);
    } catch {
        return name => name.includes(text);
    }
}

function search() {
    const text = byId("search").value;
    const matches = matcher(text);
    let weight = 0;
    let countedTo = 0;
    for (const frame of frames) {
        const found = text !== "" && frame.depth > 0 && matches(frame.name);
        frame.element.classList.toggle("match", found);
        if (found && frame.start >= countedTo) {
            weight += frame.weight;
            countedTo = frame.start + frame.weight;
        }
    }
    byId("frames").classList.toggle("searching", text !== "");
    byId("matched").textContent = text === "" ? "" : `${(100 * weight / frames[0].weight).toFixed(2)}% matched`;
}

function showDetails(event) {
    const frame = frameOf.get(event.target.parentNode);
    byId("details").textContent = frame ? frame.element.firstChild.textContent.replace("\n", " ") : hint;
}

function pressKey(event) {
    const typing = event.target === byId("search");
    if (event.key === "Escape") {
        byId("search").value = "";
        search();
        zoom(frames[0]);
    } else if ((event.key === "/" && !typing) || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
        event.preventDefault();
        byId("search").focus();
    }
}

byId("frames").addEventListener("click", event => zoom(frameOf.get(event.target.parentNode)));
byId("reset").addEventListener("click", () => zoom(frames[0]));
byId("search").addEventListener("input", search);
svg.addEventListener("mouseover", showDetails);
window.addEventListener("keydown", pressKey);
window.addEventListener("resize", draw);
svg.classList.add("interactive");
draw();
