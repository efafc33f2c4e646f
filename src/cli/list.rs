//! `simpler list`.

use std::fmt;

use crate::case::builtin::{self, Port};

pub(crate) fn run() -> anyhow::Result<()> {
    super::print(fmt::from_fn(|f| {
        for workload in builtin::ALL {
            writeln!(f, "{}: {}", workload.program.name, workload.about)?;
            for parameter in workload.parameters {
                let key = format!("{}=", parameter.key);
                let about = parameter.about;
                writeln!(
                    f,
                    "  --set   {key:<14} {about} [default: {}]",
                    parameter.default
                )?;
            }
            for input in workload.inputs {
                write_port(f, "--input", input)?;
            }
            write_port(f, "--save", &workload.output)?;
            writeln!(f)?;
        }
        writeln!(
            f,
            "Files are .npy or .safetensors, and set the sizes. Other inputs are seeded."
        )?;
        writeln!(
            f,
            "Example: simpler run matmul --input a=A.npy --set n=100 --save c=C.npy"
        )
    }))
}

fn write_port(f: &mut fmt::Formatter<'_>, flag: &str, port: &Port) -> fmt::Result {
    let name = format!("{}=", port.name);
    let dims = port.dims.join(", ");
    writeln!(f, "  {flag:<7} {name:<14} {} [{dims}]", port.data_type)
}
