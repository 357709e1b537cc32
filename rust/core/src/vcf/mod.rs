//! Genotypes from VCF and BCF, as `docs/files.md` describes them.
//!
//! Only a record's site, GT and DS are read. A general parser builds a value for each field of each
//! person, which takes many times as long as the scan that follows.

mod binary;
mod input;
mod text;

use std::io::{Read, Seek};

use input::Input;

use crate::matrix::{DOSAGE_MISSING, DOSAGE_ONE};
use crate::tile::Runtime;
use crate::{Error, Result, ensure};

/// The bytes of records that are parsed at a time. With their dosages they stay in cache.
const BATCH_BYTES: usize = 1 << 22;
/// Tools round a dosage to a few digits, which may carry it this far past its range.
const ROUNDING: f32 = 0.01;

/// One line of a file.
#[derive(Debug, Default)]
pub struct Record {
    pub chromosome: String,
    pub position: i64,
    pub name: String,
    /// REF, and then each ALT. A site with no ALT has the one called `.`.
    pub alleles: Vec<String>,
    /// For each ALT, each person's copies. A haploid call counts twice, as in a .bed.
    pub dosages: Vec<u16>,
    /// The people whose call is haploid.
    pub haploid: Vec<u32>,
}

impl Record {
    /// Makes room for the calls, once the alleles are known.
    fn open(&mut self, people: usize) {
        if self.alleles.len() == 1 {
            self.alleles.push(".".into());
        }
        self.dosages = vec![0; people * (self.alleles.len() - 1)];
    }

    fn of_person(&mut self, person: usize) -> impl Iterator<Item = &mut u16> {
        let people = self.dosages.len() / (self.alleles.len() - 1);
        self.dosages[person..].iter_mut().step_by(people)
    }

    /// Stores a call from the numbers of its alleles. If any is missing, the call is.
    fn set_call(&mut self, person: usize, call: &[Option<usize>]) -> Result<()> {
        ensure!(call.len() <= 2, "a call has more than two alleles");
        let known = self.alleles.len() - usize::from(self.alleles[1] == ".");
        ensure!(call.iter().flatten().all(|&at| at < known), "a call has an allele that ALT lacks");
        let is_missing = call.is_empty() || call.contains(&None);
        if call.len() == 1 && !is_missing {
            self.haploid.push(person as u32);
        }
        let copy = if call.len() == 1 { 2 * DOSAGE_ONE } else { DOSAGE_ONE };
        for (allele, cell) in (1..).zip(self.of_person(person)) {
            let copies = call.iter().filter(|&&own| own == Some(allele)).count() as u16;
            *cell = if is_missing { DOSAGE_MISSING } else { copies * copy };
        }
        Ok(())
    }

    /// Puts dosages in the place of the call that was just stored.
    fn set_dosages(&mut self, person: usize, dosages: &[f32]) -> Result<()> {
        ensure!(dosages.len() == self.alleles.len() - 1, "DS needs one dosage for each ALT");
        let ploidy = if self.haploid.last() == Some(&(person as u32)) { 1.0 } else { 2.0 };
        for (&dosage, cell) in dosages.iter().zip(self.of_person(person)) {
            ensure!(
                (-ROUNDING..=ploidy + ROUNDING).contains(&dosage),
                "the dosage {dosage} is not between 0 and {ploidy}"
            );
            *cell = ((dosage / ploidy).clamp(0.0, 1.0) * f32::from(2 * DOSAGE_ONE) + 0.5) as u16;
        }
        Ok(())
    }
}

pub struct Reader {
    input: Input,
    pub people: Vec<String>,
    /// What the numbers in a BCF stand for. A VCF has none.
    dictionary: Option<binary::Dictionary>,
    records: usize,
    buffer: Vec<u8>,
}

impl Reader {
    /// Reads the header. The contents tell the format and the compression, whatever the name.
    pub fn new(file: impl Read + Seek + Send + 'static, runtime: &Runtime) -> Result<Self> {
        let mut input = Input::new(file, runtime.threads())?;
        let is_binary = input.bytes().fill_buf()?.starts_with(b"BCF");
        let read = if is_binary { binary::header } else { text::header };
        let header = read(input.bytes()).or_else(|error| input.explain(error))?;
        let titles = header.lines().rfind(|line| line.starts_with("#CHROM"));
        let people: Vec<_> = titles.unwrap_or("").trim_end().split('\t').skip(9).collect();
        ensure!(!people.is_empty(), "it has no #CHROM line that names people, with tabs between");
        Ok(Self {
            input,
            people: people.into_iter().map(String::from).collect(),
            dictionary: is_binary.then(|| binary::Dictionary::of(&header)),
            records: 0,
            buffer: Vec::new(),
        })
    }

    /// The next records, or none at the end.
    pub fn batch(&mut self, runtime: &Runtime) -> Result<Vec<Record>> {
        let append = if self.dictionary.is_some() { binary::append } else { text::append };
        let (mut spans, mut start) = (Vec::new(), 0);
        self.buffer.clear();
        while start < BATCH_BYTES
            && append(self.input.bytes(), &mut self.buffer)
                .or_else(|error| self.input.explain(error))?
        {
            spans.push(start..self.buffer.len());
            start = self.buffer.len();
        }
        if spans.is_empty() {
            self.input.finish()?;
        }
        let (buffer, people, dictionary) = (&self.buffer, self.people.len(), &self.dictionary);
        let numbered = spans.into_iter().zip(self.records + 1..);
        let records = runtime.map(buffer.len(), numbered, |(span, number)| {
            match dictionary {
                Some(dictionary) => binary::parse(runtime.level, &buffer[span], people, dictionary),
                None => text::parse(runtime.level, &buffer[span], people),
            }
            .map_err(|error| Error::Input(format!("in record {number}, {error}")))
        });
        self.records += records.len();
        records.into_iter().collect()
    }
}

/// Text from a file. A stray byte in a name is no reason to refuse the genotypes.
fn word(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
