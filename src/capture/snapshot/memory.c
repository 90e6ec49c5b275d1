/* The memory dumps of a snapshot. Its cores share memory, so each sees all dumps, but its own come first. */
#include "capture/snapshot/memory.h"

#include "capture/archive/bundle.h"

#include <errno.h>

enum { MAX_DUMPS = 4096, MAX_IMAGES = 16384, MAX_NEARBY = 64 };

struct dump {
    struct ct_memory_image image;
    int32_t cpu;
};

typedef CT_VEC(struct dump) dump_list;

/* The masks have four exception levels for each of non-secure, secure, realm and root. */
static uint16_t views_of_space(const char *space)
{
    static const struct {
        char name[6];
        uint16_t views;
    } spaces[] = {{"N", 0x0007},    {"NP", 0x0007},   {"S", 0x00f8},    {"SP", 0x00f8},   {"R", 0x0700},
                  {"ROOT", 0xf000}, {"EL1N", 0x0003}, {"EL1S", 0x0030}, {"EL1R", 0x0300}, {"H", 0x0004},
                  {"EL2", 0x0004},  {"EL2N", 0x0004}, {"EL2S", 0x0040}, {"EL2R", 0x0400}, {"EL3", 0x8088}};
    for (size_t i = 0; i < CT_LENGTH(spaces); i++)
        if (strcasecmp(space, spaces[i].name) == 0)
            return spaces[i].views;
    return UINT16_MAX;
}

/* SECTION holds the entries of one [dump...] section. */
static bool read_dump(struct ct_container_state *self, const struct ct_ini *section,
                      struct ct_memory_image *image, struct ct_error *error)
{
    const char *name = section->entries.items->section;
    const struct ct_ini_entry *file, *address, *length = ct_ini_find(section, name, "length"),
                                               *offset = ct_ini_find(section, name, "offset"),
                                               *space = ct_ini_find(section, name, "space");
    *image = (struct ct_memory_image){.unit = CT_NO_UNIT,
                                      .visible_from = views_of_space(space ? space->value : "")};
    if (!(file = ct_ini_require(section, name, "file", error)) ||
        !(address = ct_ini_require(section, name, "address", error)) ||
        !ct_ini_number(section, address, &image->address, error) ||
        (length && !ct_ini_number(section, length, &image->size, error)) ||
        (offset && !ct_ini_number(section, offset, &image->file_offset, error)))
        return false;
    const char *relative = ct_snapshot_file_name(self, file->value, strlen(file->value));
    return (relative && (image->path = ct_container_path(self, relative))) || ct_fail_memory(error);
}

static bool read_dumps(struct ct_container_state *self, const struct ct_snapshot_device *device,
                       dump_list *dumps, struct ct_error *error)
{
    struct ct_ini section = {.path = device->ini.path};
    for (size_t first = 0; first < device->ini.entries.count; first += section.entries.count) {
        struct ct_ini_entry *entries = section.entries.items = &device->ini.entries.items[first];
        section.entries.count = 1;
        while (first + section.entries.count < device->ini.entries.count &&
               entries[section.entries.count].section_number == entries->section_number)
            section.entries.count++;
        if (strncasecmp(entries->section, "dump", 4) != 0)
            continue;
        struct dump dump = {.cpu = device->cpu};
        if (dumps->count == MAX_DUMPS)
            return ct_fail(error, CT_ERROR_LIMIT, "%s has over %d memory dumps", self->capture.path,
                           MAX_DUMPS);
        if (!read_dump(self, &section, &dump.image, error))
            return false;
        if (!CT_PUSH(*dumps, dump))
            return ct_fail_memory(error);
    }
    return true;
}

static bool are_same(const struct ct_memory_image *a, const struct ct_memory_image *b)
{
    return a->path == b->path && a->address == b->address && a->file_offset == b->file_offset &&
           a->size == b->size && a->visible_from == b->visible_from;
}

/* One of unknown size may reach any address above its start. */
static bool may_cover(const struct ct_memory_image *image, uint64_t address)
{
    return address >= image->address && (image->size == 0 || address - image->address < image->size);
}

static bool is_contested(const dump_list *dumps, const struct dump *own)
{
    CT_EACH (other, *dumps)
        if (other->cpu != own->cpu && !are_same(&other->image, &own->image) &&
            (may_cover(&other->image, own->image.address) || may_cover(&own->image, other->image.address)))
            return true;
    return false;
}

static bool add_image(struct ct_container_state *self, struct ct_memory_image image, int32_t unit,
                      struct ct_error *error)
{
    image.unit = unit;
    if (self->capture.images.count == MAX_IMAGES)
        return ct_fail(error, CT_ERROR_LIMIT, "the trace units of %s see over %d memory dumps",
                       self->capture.path, MAX_IMAGES);
    return CT_PUSH(self->capture.images, image) || ct_fail_memory(error);
}

static bool add_images(struct ct_container_state *self, const dump_list *dumps, struct ct_error *error)
{
    const struct ct_trace_layout *layout = &self->capture.layout;
    CT_EACH (dump, *dumps) {
        if (!is_contested(dumps, dump))
            continue;
        CT_EACH (unit, layout->units)
            if (unit->cpu == dump->cpu &&
                !add_image(self, dump->image, (int32_t)(unit - layout->units.items), error))
                return false;
    }
    CT_EACH (dump, *dumps) {
        const struct dump *first = dumps->items;
        while (!are_same(&first->image, &dump->image))
            first++;
        if (first == dump && !add_image(self, dump->image, CT_NO_UNIT, error))
            return false;
    }
    return true;
}

struct nearby {
    struct ct_container_state *container;
    const char *folder;
    size_t count;
    bool failed; /* memory ran out */
};

static bool add_if_elf(void *context, const char *name)
{
    struct nearby *nearby = context;
    const char *suffix = strrchr(name, '.');
    if (!suffix || nearby->count == MAX_NEARBY ||
        (strcasecmp(suffix, ".elf") != 0 && strcasecmp(suffix, ".axf") != 0 &&
         strcasecmp(suffix, ".out") != 0))
        return true;
    nearby->count++;
    struct ct_memory_image image = {ct_container_text(nearby->container, "%s/%s", nearby->folder, name),
                                    CT_IMAGE_NEARBY, .unit = CT_NO_UNIT, .visible_from = UINT16_MAX};
    nearby->failed = !image.path || !CT_PUSH(nearby->container->capture.images, image);
    return !nearby->failed;
}

/* In the snapshot's folder, and in the one that holds it. An archive has no "..". */
static bool add_nearby_files(struct ct_container_state *self, struct ct_error *error)
{
    const char *const folders[] = {self->folder, ct_container_path(self, "..")};
    if (!folders[1])
        return ct_fail_memory(error);
    for (size_t i = 0; i < CT_LENGTH(folders); i++) {
        struct nearby nearby = {self, folders[i], 0, false};
        if (!ct_list_folder(folders[i], add_if_elf, &nearby) && errno != EACCES && errno != ENOENT)
            return ct_fail_errno(error, "cannot read %s", folders[i]);
        if (nearby.failed)
            return ct_fail_memory(error);
    }
    return true;
}

bool ct_snapshot_add_images(struct ct_container_state *self, const ct_snapshot_devices *devices,
                            struct ct_error *error)
{
    dump_list dumps = {0};
    bool done = true;
    CT_EACH (device, *devices)
        done = done && read_dumps(self, device, &dumps, error);
    done = done && add_images(self, &dumps, error) && add_nearby_files(self, error);
    free(dumps.items);
    return done;
}
