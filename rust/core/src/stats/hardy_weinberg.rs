//! The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis, 2005).

use statrs::function::gamma::ln_gamma;

use crate::tile::Runtime;

/// Terms below this share of a sum no longer change its tenth digit.
const NEGLIGIBLE: f64 = 1e-12;
/// Chances this close count as equal. It covers the rounding of the log-gammas.
const TIED: f64 = 1e-7;

/// The logarithm of p, for each count of one homozygote, the heterozygote and the other.
pub fn hardy_weinberg_log_p(runtime: &Runtime, counts: &[[f64; 3]]) -> Vec<f64> {
    let parts = runtime.map(counts.len() * 512, counts.chunks(1024), |part| {
        part.iter().map(|&counts| log_p(counts)).collect::<Vec<_>>()
    });
    parts.concat()
}

/// Sums the chances of all counts of heterozygotes that are no likelier than the one seen.
fn log_p([one, seen, other]: [f64; 3]) -> f64 {
    let (people, rare) = (one + seen + other, 2.0 * one.min(other) + seen);
    if rare.is_nan() || rare < 2.0 {
        return 0.0;
    }
    let homozygotes = |mixed: f64| ((rare - mixed) / 2.0, people - (rare + mixed) / 2.0);
    let log_weight = |mixed: f64| {
        let (few, many) = homozygotes(mixed);
        mixed * 2_f64.ln() - ln_gamma(mixed + 1.0) - ln_gamma(few + 1.0) - ln_gamma(many + 1.0)
    };
    let log_total = ln_gamma(2.0 * people + 1.0)
        - ln_gamma(people + 1.0)
        - ln_gamma(rare + 1.0)
        - ln_gamma(2.0 * people - rare + 1.0);
    // From one count outward, as a multiple of that count's own chance.
    let tail = |mut mixed: f64, step: f64| {
        let (mut term, mut sum) = (1.0, 0.0);
        while term > NEGLIGIBLE * sum {
            let (few, many) = homozygotes(mixed);
            sum += term;
            term *= if step > 0.0 {
                4.0 * few * many / ((mixed + 1.0) * (mixed + 2.0))
            } else {
                mixed * (mixed - 1.0) / (4.0 * (few + 1.0) * (many + 1.0))
            };
            mixed += step;
        }
        sum
    };
    let (few, many) = homozygotes(seen);
    let rises = 4.0 * few * many > (seen + 1.0) * (seen + 2.0);
    let (inward, own) = (if rises { 2.0 } else { -2.0 }, log_weight(seen));
    // The chances rise to one peak and then fall, so bisection finds where the far tail starts.
    let steps = ((if rises { rare - seen } else { seen }) / 2.0).floor();
    let (mut likelier, mut beyond) = (0.0, steps + 1.0);
    while beyond - likelier > 1.0 {
        let middle = ((likelier + beyond) / 2.0_f64).floor();
        if log_weight(seen + inward * middle) > own + TIED {
            likelier = middle;
        } else {
            beyond = middle;
        }
    }
    let start = seen + inward * beyond;
    let far =
        if beyond > steps { 0.0 } else { (log_weight(start) - own).exp() * tail(start, inward) };
    (own - log_total + (tail(seen, -inward) + far).ln()).min(0.0)
}
