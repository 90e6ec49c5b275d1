// Prints the threads and call trees that the trace engine of Chrome's DevTools finds in a trace event file.
// usage: node read_timeline.mjs FILE
import fs from "node:fs";

globalThis.DOMRect = class {};
const {TraceModel} = await import("@paulirish/trace_engine/models/trace/trace.js");

const model = TraceModel.Model.createWithAllHandlers();
await model.parse(JSON.parse(fs.readFileSync(process.argv[2], "utf8")).traceEvents);

const describe = node => ({name: node.entry.name, duration: node.entry.dur ?? 0, children: node.children.map(describe)});
const threads = [];
for (const [pid, owner] of model.parsedTrace().data.Renderer.processes)
    for (const [tid, thread] of owner.threads)
        threads.push({pid, tid, name: thread.name, roots: Array.from(thread.tree?.roots ?? [], describe)});
console.log(JSON.stringify(threads));
