//! How each kind of source is compiled.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use simpler_abi::{Chip, CoreKind};

use crate::inputs::{Digest, Hasher};
use crate::{Error, Result, Role, Settings, Target, compiler, pto};

/// For the code of any shared library.
const CODE: &str = "-fPIC -O2 -fno-semantic-interposition";
/// For linking it. The headers define the wrappers, which make an abort the run's error.
const LIBRARY: &str =
    "-shared -Wl,-Bsymbolic-functions -Wl,--wrap=abort,--wrap=__assert_fail,--wrap=__cxa_throw";
/// For code that runs on this machine. A finding or a crash needs its lines, and a large frame must
/// not step over the stack's guard page.
const FOR_HOST: &str = "-g1 -gz=none -fstack-clash-protection";
/// For a simulated kernel. The address that a call returns to says which line made it. Sources mark
/// their entry `always_inline` for an NPU, and g++ would warn of each.
const KERNEL: &str = "-fno-optimize-sibling-calls -Wno-attributes";
/// For a kernel of a sanitized run. `include/simpler/sanitize.h` has all that the instrumented code
/// calls. With `-Wp` the driver does not see the option, and so links no library for it.
const SANITIZE: &str = "-Wp,-fsanitize=thread -U__SANITIZE_THREAD__ -U_FORTIFY_SOURCE \
    -DSIMPLER_SANITIZE -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset \
    -ffunction-sections -fdata-sections";
/// The passes that are turned off would merge accesses of different lines, or move one from its line.
const SANITIZE_GCC: &str = "--param=tsan-instrument-func-entry-exit=0 \
    --param=tsan-distinguish-volatile=1 -Wno-tsan -fno-crossjumping -fno-tree-tail-merge \
    -fno-tree-sink -fno-tree-cselim -fno-tree-loop-im -fno-code-hoisting -fno-hoist-adjacent-loads \
    -fno-ipa-icf";
const SANITIZE_CLANG: &str = "-mllvm -tsan-instrument-func-entry-exit=0 \
    -mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-read-before-write \
    -mllvm -enable-tail-merge=0 -mllvm -simplifycfg-sink-common=0 -mllvm -simplifycfg-hoist-common=0 \
    -fno-vectorize -fno-slp-vectorize";
/// For linking it. The relocations say what it needs that an NPU cannot load.
const SANITIZED_LIBRARY: &str = "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--emit-relocs";
/// For a compiler that is not the system's. Its libraries may be newer than those that the process
/// has already loaded: bfloat16 needs the libgcc of g++ 13.
const OWN_RUNTIME: &str =
    "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,libstdc++.a,--gc-sections";
/// Leaves out those libraries' debug information, which would be most of every result.
const RUNTIME_SCRIPT: &str = "simpler/own_runtime.ld";
const C: &str = "-x c -std=gnu11 -Werror=implicit-function-declaration";
const CPP: &str = "-x c++ -std=c++17";
/// C++ with the PTO library's CPU back end.
const CPP_FOR_PTO: &str = "-x c++ -std=c++2b -fpermissive -DPTO_CPU_MAX_THREADS=1";
/// Shared with `scripts/build-images.sh`. Its first lines say how it is read.
const AICORE_FLAGS: &str = include_str!("aicore-flags.txt");
const AICPU_COMPILER: &str = "tools/hcc/bin/aarch64-target-linux-gnu-g++";

/// The variables that change what a compiler reads or writes.
const ENVIRONMENT: [&str; 9] = [
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LD_RUN_PATH",
    "SOURCE_DATE_EPOCH",
    "CCC_OVERRIDE_OPTIONS",
];
/// What a compiler, or a wrapper of one, may start by its name on `PATH`.
const TOOLS_ON_PATH: [&str; 4] = ["as", "ld", "g++", "clang++"];

/// The commands that build one source. All its paths are absolute.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) compiler: PathBuf,
    /// Whether `compiler` is the one that the user chooses, and not CANN's.
    pub(crate) is_for_host: bool,
    pub(crate) flags: Vec<OsString>,
    pub(crate) source: PathBuf,
    /// The user's flags. They follow the source, as libraries must.
    pub(crate) last_flags: Vec<OsString>,
    /// A second command, which makes the result of the first one's object file.
    pub(crate) linker: Option<(PathBuf, Vec<&'static str>)>,
    pub(crate) working_dir: PathBuf,
    /// The user's own folders on the search path for headers.
    pub(crate) user_dirs: Vec<PathBuf>,
    pub(crate) pto_isa_root: Option<PathBuf>,
    /// For a simulated kernel in C++, what our headers add to that library.
    pto_hooks: Option<pto::Hooks>,
    /// Whether it is linked with its compiler's own libraries.
    has_own_runtime: bool,
    /// Whether it is a kernel for a sanitized run.
    is_sanitized: bool,
    /// The kind of a kernel that can [start from](Self::start_from) the PTO library precompiled.
    pub(crate) precompilable: Option<CoreKind>,
    /// The precompiled header that it starts from.
    pub(crate) precompiled: Option<PathBuf>,
}

impl Recipe {
    /// The recipe for `source`, with simpler's headers in the folder `include`. The recipes of one
    /// build share `hooks`, as it takes reading the PTO library to choose them.
    pub(crate) fn new(
        role: Role,
        source: PathBuf,
        target: Target,
        settings: &Settings,
        include: &Path,
        hooks: &OnceCell<pto::Hooks>,
    ) -> Result<Self> {
        let folder = source.parent().unwrap_or(&source).to_owned();
        // Only flags can depend on the folder; without them, a result serves every folder.
        let working_dir = match settings.flags.is_empty() {
            true => folder,
            false => absolute(settings.working_dir.as_deref().unwrap_or(Path::new(".")))?,
        };
        let mut recipe = Self {
            source,
            working_dir,
            pto_isa_root: settings.pto_isa_root.as_deref().map(absolute).transpose()?,
            ..Self::default()
        };
        match role {
            Role::Kernel(kind) if target.is_simulated => {
                recipe.simulated_kernel(kind, settings, hooks)?
            }
            Role::Kernel(kind) => recipe.npu_kernel(kind, target.chip, settings)?,
            Role::Orchestration => recipe.orchestration(target, settings)?,
        }
        let is_for_aicore = recipe.linker.is_some();
        if target.chip == Chip::A5 && !is_for_aicore {
            recipe.add("-DSIMPLER_A5");
        }
        if recipe.has_own_runtime {
            (recipe.flags).extend(["-T".into(), include.join(RUNTIME_SCRIPT).into()]);
        }
        recipe.search(settings, include)?;
        recipe.last_flags.extend(settings.flags.iter().cloned());
        Ok(recipe)
    }

    /// The recipe that precompiles the PTO library for kernels such as this one, of `kind`.
    /// With `-g` the result serves kernels that have that flag, and those that have not.
    pub(crate) fn precompiling(&self, kind: CoreKind, include: &Path) -> Result<Self> {
        let mut recipe = Self {
            compiler: self.compiler.clone(),
            is_for_host: true,
            source: include.join(pto::HEADER),
            working_dir: include.to_owned(),
            pto_isa_root: self.pto_isa_root.clone(),
            pto_hooks: self.pto_hooks,
            is_sanitized: self.is_sanitized,
            ..Self::default()
        };
        recipe.add(&format!(
            "{CODE} {CPP_FOR_PTO} {} -DNDEBUG -g -c -x c++-header",
            simulated(kind)
        ));
        recipe.instrument();
        recipe.search(&Settings::default(), include)?;
        Ok(recipe)
    }

    /// Has it begin with a precompiled header. That is named by its inputs, and so this recipe is.
    pub(crate) fn start_from(&mut self, precompiled: &Path) {
        let header = precompiled.with_extension("");
        self.flags.splice(..0, ["-include".into(), header.into()]);
        self.precompiled = Some(precompiled.to_owned());
    }

    fn simulated_kernel(
        &mut self,
        kind: CoreKind,
        settings: &Settings,
        hooks: &OnceCell<pto::Hooks>,
    ) -> Result<()> {
        self.use_host_compiler(settings)?;
        let may_use_pto = self.pto_isa_root.is_some() && !self.is_c();
        self.library(if may_use_pto { CPP_FOR_PTO } else { CPP });
        self.add(simulated(kind));
        self.add(&format!("-include simpler/kernel.h {KERNEL}"));
        self.is_sanitized = settings.sanitize;
        self.instrument();
        let is_read = may_use_pto || settings.sanitize;
        let text = is_read.then(|| fs::read(&self.source).ok()).flatten();
        let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
        if let Some(root) = self.pto_isa_root.as_deref().filter(|_| may_use_pto) {
            let hooks = *hooks.get_or_init(|| pto::Hooks::for_library(root));
            if text.contains("pto/") {
                hooks.warn_if_idle(root);
            }
            self.pto_hooks = Some(hooks);
        }
        if settings.sanitize {
            self.add(SANITIZED_LIBRARY);
            let hooks = self.pto_hooks.filter(|_| text.contains("pto/"));
            // Without hooks a `TSTORE` is plain stores, which nothing would write back.
            if hooks.is_some_and(|it| it.flags().is_empty()) || hides_dcci(&text, hooks.is_some()) {
                self.add("-Wl,--defsym=simpler_hides_dcci=simpler_shim_kernel");
            }
        }
        if may_use_pto && text.contains(pto::INCLUDE) {
            // The library's assertions lie in its inner loops.
            self.add("-DNDEBUG");
            let suits = |flag: &OsString| pto::suits_precompiled(flag, &self.compiler);
            self.precompilable =
                (settings.flags.iter().all(suits) && pto::comes_first(&text)).then_some(kind);
        }
        Ok(())
    }

    fn instrument(&mut self) {
        if self.is_sanitized {
            self.add(SANITIZE);
            self.add(match compiler::is_clang(&self.compiler) {
                true => SANITIZE_CLANG,
                false => SANITIZE_GCC,
            });
        }
    }

    fn npu_kernel(&mut self, kind: CoreKind, chip: Chip, settings: &Settings) -> Result<()> {
        let cann = settings.cann.as_deref();
        self.compiler = compiler::of_cann(cann, "bin/ccec")?;
        let linker = compiler::of_cann(cann, "bin/ld.lld")?;
        let kind = if kind == CoreKind::Aic { "aic" } else { "aiv" };
        self.linker = Some((linker, aicore_flags(&["link", "kernel", chip.name, kind])));
        let flags = aicore_flags(&["compile", "cce", "kernel", chip.name, kind]);
        self.flags.extend(flags.into_iter().map(OsString::from));
        Ok(())
    }

    fn orchestration(&mut self, target: Target, settings: &Settings) -> Result<()> {
        if target.is_simulated || target.orchestrates_on_host {
            self.use_host_compiler(settings)?;
        } else {
            self.compiler = compiler::of_cann(settings.cann.as_deref(), AICPU_COMPILER)?;
        }
        self.library(CPP);
        Ok(())
    }

    fn use_host_compiler(&mut self, settings: &Settings) -> Result<()> {
        self.compiler = compiler::for_host(settings.compiler.as_deref())?;
        self.is_for_host = true;
        self.add(FOR_HOST);
        if !fs::canonicalize(&self.compiler).is_ok_and(|it| it.starts_with("/usr/bin")) {
            self.add(OWN_RUNTIME);
            self.has_own_runtime = true;
        }
        Ok(())
    }

    /// A shared library, from C if the source's name says so, and otherwise with the flags `cpp`.
    fn library(&mut self, cpp: &str) {
        self.add(CODE);
        self.add(LIBRARY);
        self.add(if self.is_c() { C } else { cpp });
        // So that an archive among the user's flags is not read as source.
        self.last_flags.extend(["-x", "none"].map(OsString::from));
    }

    fn is_c(&self) -> bool {
        self.source.extension().is_some_and(|end| end == "c")
    }

    /// Adds the folders of headers: the user's, ours, and the PTO library's.
    fn search(&mut self, settings: &Settings, include: &Path) -> Result<()> {
        for folder in &settings.include_dirs {
            let folder = absolute(folder)?;
            self.flags.extend(["-I".into(), folder.clone().into()]);
            self.user_dirs.push(folder);
        }
        for folder in [include.to_owned(), include.join("peer")] {
            self.flags.extend(["-I".into(), folder.into()]);
        }
        // As system folders, their warnings are not the user's to read.
        let flag = if self.is_for_host { "-isystem" } else { "-I" };
        if let Some(hooks) = self.pto_hooks {
            self.add(hooks.flags());
            self.flags
                .extend([flag.into(), include.join(pto::HOOKS).into()]);
        }
        if let Some(root) = &self.pto_isa_root {
            for folder in ["include", "include/pto"] {
                self.flags.extend([flag.into(), root.join(folder).into()]);
            }
        }
        Ok(())
    }

    fn add(&mut self, words: &str) {
        self.flags
            .extend(words.split_whitespace().map(OsString::from));
    }

    /// How the name of its result ends.
    pub(crate) fn extension(&self) -> &'static str {
        match self.linker {
            Some(_) => "elf",
            None if self.source.ends_with(pto::HEADER) => "gch",
            None => "so",
        }
    }

    /// The programs that it runs, but for those that the compiler finds among its own.
    pub(crate) fn tools(&self) -> Vec<PathBuf> {
        let on_path = TOOLS_ON_PATH
            .iter()
            .filter_map(|it| compiler::on_path(&[it]));
        let linker = self.linker.iter().map(|(linker, _)| linker.clone());
        let tools = [self.compiler.clone()]
            .into_iter()
            .chain(linker)
            .chain(on_path);
        tools.map(|tool| self.working_dir.join(tool)).collect()
    }

    /// Tells it from any recipe that could give another result from the same files.
    pub(crate) fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for tool in self.tools() {
            hasher.text(tool);
        }
        hasher.text(&self.working_dir);
        for flag in &self.flags {
            hasher.text(flag);
        }
        hasher.text(&self.source);
        for flag in &self.last_flags {
            hasher.text(flag);
        }
        if let Some((_, flags)) = &self.linker {
            hasher.text(flags.join(" "));
        }
        for name in ENVIRONMENT {
            hasher.text(env::var_os(name).unwrap_or_default());
        }
        hasher.finish()
    }
}

/// The flags of the command that these words describe.
fn aicore_flags(command: &[&str]) -> Vec<&'static str> {
    let lines = AICORE_FLAGS.lines().filter_map(|it| it.split_once(' '));
    lines
        .filter(|(conditions, _)| conditions.split(',').all(|word| command.contains(&word)))
        .flat_map(|(_, flags)| flags.split_whitespace())
        .collect()
}

/// Whether a source calls a `dcci` other than the PTO library's, as those written for
/// hw-native-sys/simpler do. Its write-backs then cannot be seen.
pub(crate) fn hides_dcci(text: &str, uses_pto: bool) -> bool {
    let mut code = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('/') {
        code.push_str(before);
        let past = |end| after[1..].split_once(end).map_or("", |it| it.1);
        rest = match after.as_bytes().first() {
            Some(b'/') => past("\n"),
            Some(b'*') => past("*/"),
            _ => after,
        };
    }
    code.push_str(rest);
    let uses = code.match_indices("dcci").filter_map(|(at, name)| {
        let has_arguments = code[at + name.len()..].trim_start().starts_with('(');
        has_arguments.then(|| code[..at].trim_end().ends_with("define"))
    });
    let (definitions, calls): (Vec<_>, Vec<_>) = uses.partition(|&is_definition| is_definition);
    !calls.is_empty() && (!definitions.is_empty() || !uses_pto)
}

fn simulated(kind: CoreKind) -> &'static str {
    match kind {
        CoreKind::Aic => "-D__CPU_SIM -D__DAV_CUBE__",
        CoreKind::Aiv => "-D__CPU_SIM -D__DAV_VEC__",
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::read(path, cause))
}
