//! The list that `--device` takes.

/// Longer than any host's, and short enough to refuse a slip such as `0-4000000000`.
const MOST: usize = 1024;

/// Device numbers, in the order given; never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Devices(pub Vec<u32>);

/// Numbers and inclusive ranges, with commas.
pub fn parse(text: &str) -> Result<Devices, String> {
    let mut devices = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = match [first, last].map(|it| it.trim().parse::<u32>()) {
            [Ok(first), Ok(last)] if first <= last => first..=last,
            _ => return Err(format!("{item:?} is not a number, or a range such as 0-3")),
        };
        for device in range {
            if devices.contains(&device) {
                return Err(format!("it names device {device} twice"));
            } else if devices.len() == MOST {
                return Err(format!("it names more than {MOST} devices"));
            }
            devices.push(device);
        }
    }
    Ok(Devices(devices))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_numbers_and_ranges() {
        assert_eq!(parse("6, 0-2,4-4"), Ok(Devices(vec![6, 0, 1, 2, 4])));
        assert_eq!(parse("0-3,2").unwrap_err(), "it names device 2 twice");
        for text in ["", "0,", "-1", "3-0", "0-1-2", "a", "0-4000000000"] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
