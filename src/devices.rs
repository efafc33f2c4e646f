//! Lists of devices, as `--device` takes them.

use crate::{Error, Result};

/// Longer than any host's, and short enough to refuse a slip such as `0-4000000000`.
const MOST: usize = 1024;

/// Reads numbers and inclusive ranges with commas, such as `6,0-2`. The result is never empty.
pub fn parse_devices(text: &str) -> Result<Vec<u32>> {
    let refuse = |problem: String| Err(Error::invalid(problem));
    let mut devices = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = match [first, last].map(|it| it.trim().parse::<u32>()) {
            [Ok(first), Ok(last)] if first <= last => first..=last,
            _ => return refuse(format!("{item:?} is not a number, or a range such as 0-3")),
        };
        for device in range {
            if devices.contains(&device) {
                return refuse(format!("it names device {device} twice"));
            } else if devices.len() == MOST {
                return refuse(format!("it names more than {MOST} devices"));
            }
            devices.push(device);
        }
    }
    Ok(devices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_numbers_and_ranges() {
        assert_eq!(parse_devices("6, 0-2,4-4").unwrap(), [6, 0, 1, 2, 4]);
        let twice = parse_devices("0-3,2").unwrap_err();
        assert_eq!(twice.to_string(), "it names device 2 twice");
        for text in ["", "0,", "-1", "3-0", "0-1-2", "a", "0-4000000000"] {
            assert!(parse_devices(text).is_err(), "{text:?}");
        }
    }
}
