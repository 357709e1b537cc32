//! What only genotypes have: VCF files, linkage, relatedness and Hardy-Weinberg proportions.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{IntoPyArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::kernels::Markers;
use thresholdout_core::matrix::Genotypes;
use thresholdout_core::stats::linkage::{Dosages, HardCalls};
use thresholdout_core::{stats, vcf};

use crate::{Array, Result, Vector, entries, runtime};

#[pyclass(frozen, module = "thresholdout._core")]
pub struct VcfReader {
    #[pyo3(get)]
    people: Vec<String>,
    reader: Mutex<vcf::Reader>,
}

/// The fields of some [`vcf::Record`]s, with all their dosages in one array.
#[derive(IntoPyObject)]
pub struct Records<'py> {
    chromosomes: Vec<String>,
    positions: Vec<i64>,
    names: Vec<String>,
    alleles: Vec<Vec<String>>,
    haploid: Vec<Option<Vector<'py, u32>>>,
    dosages: Vector<'py, u16>,
}

#[pymethods]
impl VcfReader {
    #[new]
    fn new(py: Python, path: PathBuf) -> Result<Self> {
        let reader = vcf::Reader::new(File::open(path).map_err(PyErr::from)?, &runtime(py)?)?;
        Ok(Self { people: reader.people.clone(), reader: Mutex::new(reader) })
    }

    fn batch<'py>(&self, py: Python<'py>) -> Result<Option<Records<'py>>> {
        let runtime = runtime(py)?;
        let reader = || self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let records = py.detach(|| reader().batch(&runtime))?;
        if records.is_empty() {
            return Ok(None);
        }
        let dosages: Vec<_> = records.iter().map(|own| own.dosages.as_slice()).collect();
        let dosages = dosages.concat().into_pyarray(py);
        let (chromosomes, positions, names, alleles, haploid) = (records.into_iter())
            .map(|own| {
                let haploid = (!own.haploid.is_empty()).then(|| own.haploid.into_pyarray(py));
                (own.chromosome, own.position, own.name, own.alleles, haploid)
            })
            .collect();
        Ok(Some(Records { chromosomes, positions, names, alleles, haploid, dosages }))
    }
}

/// Reads `thresholdout.structure.linkage.Stretch`.
#[derive(FromPyObject)]
pub struct Stretch<'py> {
    places: Array<'py, i64>,
    window: i64,
    ranks: Array<'py, i64>,
    candidates: i64,
    asked: Array<'py, bool>,
    r2: f64,
    phased: bool,
}

#[derive(FromPyObject)]
pub enum Cells<'py> {
    Calls(Array<'py, u8>),
    Dosages(Array<'py, u16>),
}

#[pyfunction]
#[pyo3(signature = (*, cells, people, stretch, leads))]
pub fn clump<'py>(
    py: Python<'py>,
    cells: Cells,
    people: usize,
    stretch: Stretch,
    leads: Array<i64>,
) -> Result<Vector<'py, i64>> {
    let Stretch { window, candidates, r2, phased, .. } = stretch;
    let (places, ranks) = (entries(&stretch.places)?, entries(&stretch.ranks)?);
    let asked = entries(&stretch.asked)?;
    let stretch = stats::clump::Stretch { places, window, ranks, candidates, asked, r2, phased };
    let (runtime, mut leads) = (runtime(py)?, entries(&leads)?.to_vec());
    match &cells {
        Cells::Calls(codes) => {
            let genotypes = Genotypes::new(entries(codes)?, (people, places.len()))?;
            py.detach(|| {
                let calls = HardCalls::new(&runtime, genotypes);
                stats::clump::clump(&runtime, &calls, &stretch, &mut leads)
            })
        }
        Cells::Dosages(cells) => {
            let dosages = Dosages { cells: entries(cells)?, people };
            py.detach(|| stats::clump::clump(&runtime, &dosages, &stretch, &mut leads))
        }
    }?;
    Ok(leads.into_pyarray(py))
}

#[pyfunction]
pub fn hardy_weinberg_log_p<'py>(py: Python<'py>, counts: Array) -> Result<Vector<'py, f64>> {
    let (runtime, counts) = (runtime(py)?, entries(&counts)?.as_chunks().0);
    Ok(py.detach(|| stats::hardy_weinberg_log_p(&runtime, counts)).into_pyarray(py))
}

#[pyfunction]
pub fn transposed_products<'py>(
    py: Python<'py>,
    codes: Array<u8>,
    values: Array<f32>,
    vectors: Array<f32>,
) -> Result<Vector<'py, f32>> {
    let (values, vectors) = (entries(&values)?.as_chunks().0, entries(&vectors)?);
    let (runtime, markers) = (runtime(py)?, Markers::new(entries(&codes)?, values)?);
    let mut out = vec![0.0; vectors.len() / markers.people() * values.len()];
    py.detach(|| markers.transposed_products(&runtime, vectors, &mut out))?;
    Ok(out.into_pyarray(py))
}

#[pyfunction]
pub fn products<'py>(
    py: Python<'py>,
    codes: Array<u8>,
    values: Array<f32>,
    weights: Array<f32>,
) -> Result<Vector<'py, f32>> {
    let (values, weights) = (entries(&values)?.as_chunks().0, entries(&weights)?);
    let (runtime, markers) = (runtime(py)?, Markers::new(entries(&codes)?, values)?);
    let mut out = vec![0.0; weights.len() / values.len() * markers.people()];
    py.detach(|| markers.products(&runtime, weights, &mut out))?;
    Ok(out.into_pyarray(py))
}

#[pyfunction]
pub fn families<'py>(py: Python<'py>, codes: Array<u8>, least: f64) -> Result<Vector<'py, i64>> {
    let people = 4 * codes.shape().last().copied().unwrap_or(0);
    let (runtime, codes) = (runtime(py)?, entries(&codes)?);
    Ok(py.detach(|| stats::families(&runtime, codes, people, least))?.into_pyarray(py))
}
