//! Figures for a paper, such as an effect and its standard error: rounded, and charged by the digit.

use super::accounting::Account;
use crate::Result;

/// Rounding to four digits moves an effect of 20 standard errors by a hundredth of one at most.
const DIGITS: usize = 4;

/// Rounds the figures, and charges `account` for a round that releases them.
///
/// The code gives NaN and zero a quarter each. Any other figure has a sign, digits and an exponent.
pub fn release_figures(figures: &mut [f64], account: &mut Account) -> Result<()> {
    account.require_open()?;
    account.pass_round();
    for figure in figures {
        let spelled = format!("{:.*e}", DIGITS - 1, *figure + 0.0);
        *figure = spelled.parse().ok().filter(|own: &f64| own.is_finite()).unwrap_or(f64::NAN);
        match spelled.split_once('e').and_then(|parts| parts.1.parse::<f64>().ok()) {
            Some(exponent) if figure.abs() > 0.0 => {
                let mantissas = 9.0 * 10_f64.powi(DIGITS as i32 - 1);
                // A half for being a number, and two signs each for the figure and its exponent.
                account.charge_rank(exponent.abs() + 1.0, 2.0 * 4.0 * mantissas);
            }
            _ => account.nats += 4_f64.ln(),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charges_are_a_probability_over_figures() {
        let chance = |figure: f64| {
            let mut account = Account::default();
            release_figures(&mut [figure], &mut account).unwrap();
            (-account.nats).exp()
        };
        let numbers: f64 = (-300..300).map(|power| 18e3 * chance(1.5 * 10_f64.powi(power))).sum();
        let total = numbers + chance(0.0) + chance(f64::NAN);
        assert!(total <= 1.0 && total > 0.85, "{total}");
    }
}
