// Loads a trace into the engine of the Perfetto UI, and prints each query's cells, which must be text, as JSON.
// usage: node query_perfetto.mjs ENGINE_FOLDER FILE SQL...
import fs from "node:fs";
import vm from "node:vm";

const [folder, file, ...queries] = process.argv.slice(2);

// The engine expects to be a web worker.
class XMLHttpRequest {
    open(method, name) { this.response = fs.readFileSync(`${folder}/${name}`); }
    send() {}
}
const worker = {XMLHttpRequest, TextDecoder, console, performance, crypto, setTimeout,
                importScripts() {}, location: {href: ""}};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"), worker);
await new Promise(resolve => setTimeout(resolve));
let replies = [], serial = 0;
const port = {postMessage: data => replies.push(data)};
worker.onmessage({data: port});

const varint = n => n < 128 ? [n] : [n % 128 + 128, ...varint(Math.floor(n / 128))];
const message = (field, bytes) => Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(bytes.length)]), bytes]);

// The contents of a message's fields of one number, which are messages or text.
function fields(bytes, wanted) {
    let at = 0;
    const number = () => bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * number();
    const found = [];
    while (at < bytes.length) {
        const tag = number(), size = number();
        if (tag % 8 == 2 && (at += size) && tag >> 3 == wanted)
            found.push(bytes.subarray(at - size, at));
    }
    return found;
}

function request(method, ...body) {
    replies = [];
    const bytes = message(1, Buffer.concat([Buffer.from([8, ...varint(serial++), 16, method]), ...body]));
    port.onmessage({data: vm.runInContext("Uint8Array", worker).from(bytes)});
    return fields(Buffer.concat(replies), 1);
}

const APPEND = 1, FINISH = 2, QUERY = 3;
request(APPEND, message(101, fs.readFileSync(file)));
request(FINISH);
console.log(JSON.stringify(queries.map(sql => {
    const results = request(QUERY, message(103, message(1, Buffer.from(sql)))).flatMap(reply => fields(reply, 203));
    for (const error of results.flatMap(result => fields(result, 2)))
        throw new Error(error.toString());
    return results.flatMap(result => fields(result, 3)).flatMap(batch => fields(batch, 5))
        .flatMap(text => text.toString().split("\0").slice(0, -1));
})));
