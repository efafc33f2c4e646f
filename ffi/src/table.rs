//! One list of functions gives a library's table, its loader and its list of what is missing.

use crate::LoadError;
use crate::library::Library;

/// The functions of one library.
pub(crate) trait Table: Sized {
    /// The library's file names, the preferred one first.
    const FILES: &[&str];
    /// The functions without which it is refused.
    #[cfg(test)]
    const REQUIRED: &[&str];

    fn resolve(library: &Library) -> Result<Self, LoadError>;
}

macro_rules! table {
    (
        $(#[$doc:meta])*
        pub struct $table:ident in $files:expr;
        required { $(fn $name:ident $params:tt $(-> $result:ty)?;)* }
        optional { $(fn $opt_name:ident $opt_params:tt $(-> $opt_result:ty)?;)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $table {
            /// The file that was loaded.
            pub path: std::path::PathBuf,
            $(pub $name: unsafe extern "C" fn $params $(-> $result)?,)*
            $(pub $opt_name: Option<unsafe extern "C" fn $opt_params $(-> $opt_result)?>,)*
        }

        impl $table {
            /// The optional functions that this library lacks.
            pub fn missing(&self) -> Vec<&'static str> {
                let lacks: &[(&str, bool)] = &[$((stringify!($opt_name), self.$opt_name.is_none())),*];
                lacks.iter().filter_map(|&(name, lacks)| lacks.then_some(name)).collect()
            }
        }

        impl crate::table::Table for $table {
            const FILES: &[&str] = &$files;
            #[cfg(test)]
            const REQUIRED: &[&str] = &[$(stringify!($name)),*];

            fn resolve(library: &crate::library::Library) -> Result<Self, crate::LoadError> {
                let lacking = || library.lacking(&[$(stringify!($name)),*]);
                // SAFETY: each field has the type that CANN's headers give the function of its name.
                unsafe {
                    Ok(Self {
                        path: library.path.clone(),
                        $($name: library.function(stringify!($name)).ok_or_else(lacking)?,)*
                        $($opt_name: library.function(stringify!($opt_name)),)*
                    })
                }
            }
        }
    };
}

pub(crate) use table;
