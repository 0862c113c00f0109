"""Decompressing the members of a zip archive. For 100,000 small ones, this is several times faster than `zipfile`."""

import struct
import zipfile
import zlib

LOCAL_HEADER = struct.Struct("<4s22xHH")
"""The signature, and the lengths of the name and the extra field."""
LOCAL_SIGNATURE = b"PK\x03\x04"
ENCRYPTED_FLAG = 1


def read_zip_member(archive: zipfile.ZipFile, content: bytes, entry: zipfile.ZipInfo) -> bytes:
    """Return `archive.read(entry)`, given the archive's `content`. Any unusual or damaged member goes to `zipfile`."""
    if entry.flag_bits & ENCRYPTED_FLAG or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return archive.read(entry)
    signature, name_length, extra_length = LOCAL_HEADER.unpack_from(content, entry.header_offset)
    start = entry.header_offset + LOCAL_HEADER.size + name_length + extra_length
    data = content[start : start + entry.compress_size]
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, entry.file_size + 1)
    is_intact = signature == LOCAL_SIGNATURE and len(data) == entry.file_size and zlib.crc32(data) == entry.CRC
    return data if is_intact else archive.read(entry)
