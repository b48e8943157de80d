"""Makes a fixture of an Nsight Compute report: `shrink.py IN.ncu-rep OUT.ncu-rep`.

Drops what names the machine (session, process, sources) and what is large (sections, rules, each metric's
instances). Metric values are left as they are.
"""

import struct
import sys
from pathlib import Path

SOURCES, SESSION, PAYLOAD_SIZE, PROCESS = 1, 3, 5, 6
METRICS, SOURCE, INSTANCES = 13, 15, 3
SAMPLED = (4, 0, 1)  # The field that marks a metric as a series in time.
BULKY = (17, 19, 28, 32, 33, 34, 36)


def read_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def decode(data):
    fields, at = [], 0
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at) if key & 7 in (0, 2) else (8 if key & 7 == 1 else 4, at)
        if key & 7:
            value, at = data[at : at + value], at + value
        fields.append((key >> 3, key & 7, value))
    return fields


def encode(fields):
    def body(wire, value):
        return varint(value) if wire == 0 else varint(len(value)) + value if wire == 2 else value

    return b"".join(varint(number << 3 | wire) + body(wire, value) for number, wire, value in fields)


def sized(data):
    return struct.pack("<I", len(data)) + data


def take(data, at):
    end = at + 4 + struct.unpack_from("<I", data, at)[0]
    return data[at + 4 : end], end


def shrunk_launch(message):
    fields = []
    for number, wire, value in decode(message):
        if number == METRICS and SAMPLED in decode(value):
            continue
        if number == METRICS:
            value = encode(field for field in decode(value) if field[0] != INSTANCES)
        if number not in BULKY:
            fields.append((number, wire, b"" if number == SOURCE else value))
    return encode(fields)


def shrunk(report):
    version, at = take(report, 4)
    result = report[:4] + sized(version)
    while at < len(report):
        header, at = take(report, at)
        fields = {number: (number, wire, value) for number, wire, value in decode(header)}
        end, entries = at + fields[PAYLOAD_SIZE][2], []
        while at < end:
            entry, at = take(report, at)
            entries.append(entry)
        payload = b"".join(sized(shrunk_launch(entry)) for entry in entries[fields[SOURCES][2] :])
        fields |= {SOURCES: (SOURCES, 0, 0), PAYLOAD_SIZE: (PAYLOAD_SIZE, 0, len(payload))}
        fields.pop(SESSION, None)
        if PROCESS in fields:
            fields[PROCESS] = (PROCESS, 2, encode(decode(fields[PROCESS][2])[:1]))
        result += sized(encode(fields.values())) + payload
    return result


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(shrunk(Path(sys.argv[1]).read_bytes()))
