"""Files of genotypes, written from their specifications."""

import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest

PEOPLE = ["ann", "bob", "cat", "dan", "eve"]
# The site, FORMAT and the calls of each record; then the name and the cells of each of its columns.
RECORDS = [
    ("1 10 rs1 A G", "GT", "0/0 0|1 1/1 ./. 1/.", {"rs1": [0, 1, 2, None, None]}),
    ("1 20 . C T", "GT:DP", "0/1:9 1/1 .:. 0/0:3 1|0:.", {"1:20:C:T": [1, 2, None, 0, 1]}),
    (
        "1 30 rs3 A C,GT",
        "GT",
        "0/1 1/2 2/2 0/0 ./.",
        {"C": [1, 1, 0, 0, None], "GT": [0, 1, 2, 0, None]},
    ),
    ("1 40 rs1 T .", "GT", "0/0 0/0 ./. 0/0 0/0", {"rs1": [0, 0, None, 0, 0]}),
    (
        "2 10 rs5 G A",
        "GT:DS",
        "0/0:0.25 0/1:. 1/1:2 ./.:0.5 ./.:.",
        {"rs5": [0.25, 1, 2, 0.5, None]},
    ),
    (
        "2 20 rs6 G A,C",
        "DS",
        "0,1 0.5,0.5 2,0 .,. 0,0",
        {"A": [0, 0.5, 2, None, 0], "C": [1, 0.5, 0, None, 0]},
    ),
    ("X 10 rs7 G A", "GT:DS", "0/1:1 1:0.75 1/1:2 0:0 0/0:0", {"rs7": [1, 1.5, 2, 0, 0]}),
    ("Y 10 rs8 G A", "GT", ". 1 . 0 .", {"rs8": [None, 2, None, 0, None]}),
]
CELLS = np.array([cells for *_, columns in RECORDS for cells in columns.values()], float).T
HEADER = (
    "##fileformat=VCFv4.3\n##contig=<ID=1>\n##contig=<ID=2>\n##contig=<ID=X>\n##contig=<ID=Y>\n"
    '##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth, ID=DS">\n'
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(PEOPLE) + "\n"
)
VCF = HEADER + "".join(
    "\t".join(f"{site} . PASS DP=4 {keys} {calls}".split()) + "\n"
    for site, keys, calls, _ in RECORDS
)


def as_bcf(text):
    if not shutil.which("bcftools"):
        pytest.skip("bcftools is not installed")
    return subprocess.check_output(["bcftools", "view", "-Ob", "-"], input=text.encode())


def bgzf(raw, size=200):
    """Blocks of this many bytes, and the empty one that ends a file."""
    blocks = []
    for start in [*range(0, len(raw), size), len(raw)]:
        part = raw[start : start + size]
        body = zlib.compress(part, wbits=-15)
        head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
        blocks.append(head + body + struct.pack("<II", zlib.crc32(part), len(part)))
    return blocks


def write_bgen(path, variants, people=PEOPLE):
    """Layout 2, uncompressed. A variant is its site, ploidies, phasing and stored probabilities."""

    def text(word, size="H"):
        return struct.pack(f"<{size}", len(word)) + word.encode()

    names = b"".join(map(text, people))
    names = struct.pack("<II", len(names) + 8, len(people)) + names
    head = struct.pack(
        "<IIII4sI", 20 + len(names), 20, len(variants), len(people), b"bgen", 8 | 1 << 31
    )
    body = b""
    for site, ploidies, phased, chances in variants:
        chromosome, position, name, *alleles = site.split()
        body += (
            text("")
            + text(name)
            + text(chromosome)
            + struct.pack("<IH", int(position), len(alleles))
        )
        body += b"".join(text(allele, "I") for allele in alleles)
        known = [ploidy & 63 for ploidy in ploidies]
        block = struct.pack("<IHBB", len(people), len(alleles), min(known), max(known))
        block += (
            bytes([*ploidies, phased, 16])
            + np.rint(np.array(chances) * 65535).astype("<u2").tobytes()
        )
        body += struct.pack("<I", len(block)) + block
    path.write_bytes(head + names + body)
    return path
