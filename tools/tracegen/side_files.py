"""Files that hold code for a recording without being ELF files."""
import io
import struct
import zipfile

JITDUMP_HEADER = struct.pack("<6I2Q", 0x4a695444, 1, 40, 183, 0, 100, 0, 0)


def _jit_record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IIQ", kind, 16 + len(body), 0) + body


def jit_load(address: int, name: str, code: bytes) -> bytes:
    return _jit_record(0, struct.pack("<2I4Q", 100, 100, address, address, len(code), 0) +
                       name.encode() + b"\0" + code)


def jit_move(old: int, new: int, size: int) -> bytes:
    return _jit_record(1, struct.pack("<2I5Q", 100, 100, new, old, new, size, 0))


def apk(libraries: dict[str, bytes], alignment: int = 4096) -> bytes:
    """With a compressed manifest, and each library stored at a multiple of `alignment`."""
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = b"a comment"
        archive.writestr(zipfile.ZipInfo("AndroidManifest.xml"), bytes(100), zipfile.ZIP_DEFLATED)
        for name, data in libraries.items():
            entry = zipfile.ZipInfo(name)
            entry.extra = bytes(-(output.tell() + 30 + len(name)) % alignment)
            archive.writestr(entry, data)
            entry.extra = b""  # as zipalign pads only the entry's own header
    return output.getvalue()
