//! The records of a BCF: section 6 of the VCF 4.3 specification.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use fearless_simd::{Level, dispatch};

use super::{Record, word};
use crate::matrix::{DOSAGE_MISSING, DOSAGE_ONE};
use crate::{Error, Result, ensure};

/// The codes of the types.
const INT8: u8 = 1;
const INT16: u8 = 2;
const INT32: u8 = 3;
const FLOAT: u8 = 5;
const CHARACTER: u8 = 7;

/// The numbers that records use for chromosomes, and for the two fields that are read.
pub struct Dictionary {
    chromosomes: HashMap<i32, String>,
    call: Option<i32>,
    dosage: Option<i32>,
}

impl Dictionary {
    /// An entry's number is its IDX, or else its place among the entries of its dictionary.
    pub fn of(header: &str) -> Self {
        let (mut chromosomes, mut keys) = (HashMap::new(), HashMap::from([("PASS", 0)]));
        for (kind, entry) in header.lines().filter_map(|line| line.split_once("=<")) {
            let mut pairs = entry.trim_end().trim_end_matches('>').split(',');
            let name = pairs.find_map(|pair| pair.strip_prefix("ID=")).unwrap_or("");
            let given = pairs.rev().find_map(|pair| pair.strip_prefix("IDX=")?.parse().ok());
            if kind == "##contig" {
                chromosomes.insert(given.unwrap_or(chromosomes.len() as i32), name.to_owned());
            } else if matches!(kind, "##FILTER" | "##INFO" | "##FORMAT") {
                let next = keys.len() as i32;
                keys.entry(name).or_insert(given.unwrap_or(next));
            }
        }
        Self { chromosomes, call: keys.get("GT").copied(), dosage: keys.get("DS").copied() }
    }
}

/// Appends `count` bytes. A damaged count takes no more memory than the file has bytes.
fn append_exactly(input: &mut dyn BufRead, count: u64, buffer: &mut Vec<u8>) -> Result<()> {
    ensure!(input.take(count).read_to_end(buffer)? as u64 == count, "it is truncated");
    Ok(())
}

pub fn header(input: &mut dyn BufRead) -> Result<String> {
    let mut bytes = Vec::new();
    append_exactly(input, 9, &mut bytes)?;
    ensure!(bytes[3] == 2, "it is a BCF of version {}, and only 2 can be read", bytes[3]);
    append_exactly(input, Cursor(&bytes[5..]).word()?.into(), &mut bytes)?;
    Ok(word(&bytes[9..]).replace('\0', ""))
}

/// Appends the next record, and tells whether there was one.
pub fn append(input: &mut dyn BufRead, buffer: &mut Vec<u8>) -> Result<bool> {
    if input.fill_buf()?.is_empty() {
        return Ok(false);
    }
    append_exactly(input, 8, buffer)?;
    let mut sizes = Cursor(&buffer[buffer.len() - 8..]);
    append_exactly(input, u64::from(sizes.word()?) + u64::from(sizes.word()?), buffer)?;
    Ok(true)
}

pub fn parse(level: Level, bytes: &[u8], people: usize, dictionary: &Dictionary) -> Result<Record> {
    let mut fields = Cursor(bytes);
    let (site_bytes, _) = (fields.word()?, fields.word()?);
    let mut site = Cursor(fields.take(site_bytes as usize)?);
    let chromosome = dictionary.chromosomes.get(&site.word()?.cast_signed());
    let chromosome =
        chromosome.ok_or(Error::Input("the chromosome is not in the header".into()))?;
    let position = i64::from(site.word()?.cast_signed()) + 1;
    let (_, alleles, sizes) = (site.take(8)?, site.word()? >> 16, site.word()?);
    let given = (sizes & 0xff_ffff) as usize;
    ensure!(given == people, "there are calls of {given} people, and the header names {people}");
    ensure!(alleles > 0, "there is no allele");
    let mut record = Record {
        chromosome: chromosome.clone(),
        position,
        name: site.text()?,
        ..Record::default()
    };
    record.alleles = (0..alleles).map(|_| site.text()).collect::<Result<_>>()?;
    record.open(people);

    let (mut calls, mut dosages) = (None, None);
    for _ in 0..sizes >> 24 {
        let (key, values) = (Some(fields.integer()?), fields.values(people)?);
        if key == dictionary.call {
            ensure!(values.kind <= INT32, "GT does not hold whole numbers");
            calls = Some(values);
        } else if key == dictionary.dosage {
            ensure!(values.kind == FLOAT, "DS does not hold floats");
            dosages = Some(values);
        }
    }
    ensure!(calls.or(dosages).is_some(), "FORMAT has neither GT nor DS");
    if let (Some(Values { kind: INT8, each: 2, bytes }), None, 2) = (calls, dosages, alleles)
        && dispatch!(level, _ => plain_calls(bytes, &mut record.dosages))
    {
        return Ok(record);
    }
    let (mut call, mut own) = (Vec::new(), Vec::new());
    for person in 0..people {
        call.clear();
        // An allele is stored as twice one more than its number. Padding is negative.
        let stored = calls.iter().flat_map(|calls| calls.integers(person)).filter(|&at| at >= 0);
        call.extend(stored.map(|at| (at as usize >> 1).checked_sub(1)));
        record.set_call(person, &call)?;
        own.clear();
        own.extend(dosages.iter().flat_map(|own| own.floats(person)).filter(|own| !own.is_nan()));
        if !own.is_empty() {
            record.set_dosages(person, &own)?;
        }
    }
    Ok(record)
}

/// Reads diploid calls of two alleles, and tells whether all were such.
#[inline(always)]
fn plain_calls(calls: &[u8], dosages: &mut [u16]) -> bool {
    let mut is_plain = true;
    for (dosage, &pair) in dosages.iter_mut().zip(calls.as_chunks().0) {
        let pair = u16::from_le_bytes(pair);
        let (one, other) = ((pair & 0xff) >> 1, pair >> 9);
        is_plain &= (one <= 2) & (other <= 2);
        let copies = u16::from(one == 2) + u16::from(other == 2);
        *dosage = if (one == 0) | (other == 0) { DOSAGE_MISSING } else { copies * DOSAGE_ONE };
    }
    is_plain
}

/// Vectors of one type, with `each` values in each.
#[derive(Clone, Copy)]
struct Values<'a> {
    kind: u8,
    each: usize,
    bytes: &'a [u8],
}

fn size_of_type(kind: u8) -> usize {
    match kind {
        INT16 => 2,
        INT32 | FLOAT => 4,
        _ => 1,
    }
}

impl Values<'_> {
    fn integers(&self, vector: usize) -> impl Iterator<Item = i32> {
        let size = size_of_type(self.kind);
        let bytes = &self.bytes[vector * self.each * size..][..self.each * size];
        // The highest byte has the sign.
        bytes.chunks(size).map(move |own| {
            let highest = i32::from(own[size - 1].cast_signed());
            own[..size - 1].iter().rfold(highest, |value, &byte| value << 8 | i32::from(byte))
        })
    }

    fn floats(&self, vector: usize) -> impl Iterator<Item = f32> {
        self.integers(vector).map(|bits| f32::from_bits(bits.cast_unsigned()))
    }
}

/// The bytes that are still to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| Error::Input("a field runs past the end".into()))
    }

    fn word(&mut self) -> Result<u32> {
        Ok(self.take(4)?.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    /// One whole number, after a byte with its type.
    fn integer(&mut self) -> Result<i32> {
        let kind = self.take(1)?[0] & 15;
        ensure!((INT8..=INT32).contains(&kind), "a key or a length is not a whole number");
        let values = Values { kind, each: 1, bytes: self.take(size_of_type(kind))? };
        Ok(values.integers(0).sum())
    }

    /// Some vectors, after a byte with their type and their length. A long one's length follows it.
    fn values(&mut self, vectors: usize) -> Result<Values<'a>> {
        let byte = self.take(1)?[0];
        let (kind, short) = (byte & 15, usize::from(byte >> 4));
        ensure!(matches!(kind, 0..=INT32 | FLOAT | CHARACTER), "a field has an unknown type");
        let each = if short == 15 { self.integer()?.cast_unsigned() as usize } else { short };
        Ok(Values { kind, each, bytes: self.take(each * vectors * size_of_type(kind))? })
    }

    fn text(&mut self) -> Result<String> {
        let bytes = self.values(1)?.bytes;
        Ok(if bytes.is_empty() { ".".into() } else { word(bytes) })
    }
}
