use super::*;
use crate::case::Overrides;
use crate::meter::Meter;

/// Any file that exists will do for a source, since nothing is compiled.
const HEAD: &str = "version = 1\norchestration.source = 'Cargo.toml'\n";

fn read(body: &str) -> Result<Vec<Scene>> {
    read::cases(Path::new("s.toml"), &format!("{HEAD}{body}"))
}

fn array<T: crate::Element>(keys: &str) -> (Vec<usize>, Vec<T>) {
    let case = read(&format!("[[tensor]]\nname = 't'\n{keys}"))
        .unwrap()
        .remove(0);
    let array = case.job(&Overrides::default()).unwrap().tensors[0]
        .to_array()
        .unwrap();
    (array.shape().to_vec(), array.as_slice().unwrap().to_vec())
}

#[test]
fn values_are_read_in_every_spelling() {
    assert_eq!(
        array("shape = [2]\nvalue = 1_000"),
        (vec![2], vec![1000f32; 2])
    );
    let (shape, floats) = array::<f32>("value = [[+1e-1, 0x10], [-inf, 1_0.5]]");
    assert_eq!(
        (shape, floats),
        (vec![2, 2], vec![0.1, 16.0, f32::NEG_INFINITY, 10.5])
    );
    assert_eq!(
        array("dtype = 'INT8'\nshape = [1, 2]\nvalue = [-128, 0b11]"),
        (vec![1, 2], vec![-128i8, 3])
    );
    assert_eq!(
        array::<u64>("dtype = 'uint64'\nvalue = [0xFFFFFFFFFFFFFFFF]").1,
        [u64::MAX]
    );
    assert_eq!(
        array("value = 7\nexpect = [[0], [0]]"),
        (vec![2, 1], vec![7f32; 2])
    );
}

#[test]
fn a_seed_gives_the_published_splitmix64_sequence() {
    let all = "dtype = 'uint64'\nshape = [2]\nseed = 1234567\nrange = [0, 0x10000000000000000]";
    assert_eq!(
        array::<u64>(all).1,
        [6457827717110365317, 3203168211198807973]
    );
    let expected = (6457827717110365317u64 >> 40) as f32 / 8388608.0 - 1.0;
    assert_eq!(array::<f32>("shape = [1]\nseed = 1234567").1, [expected]);
    let (_, mut small) = array::<i8>("dtype = 'int8'\nshape = [99]\nseed = 0\nrange = [-2, 1]");
    small.sort_unstable();
    small.dedup();
    assert_eq!(small, [-2, -1, 0]);
}

#[test]
fn a_case_changes_only_what_it_names() {
    let cases = read(
        "aicpu_thread_num = 3
        runtime_env = { ring_heap = '64KiB', ring_dep_pool = 8 }
        tensor = [{ name = 'x', shape = [2], seed = 1, range = [5, 6], expect = 9 }]
        scalar = [{ name = 'n', dtype = 'int32', value = -1 }]
        [[case]]
        name = 'plain'
        [[case]]
        name = 'other'
        runtime = 'host_build_graph'
        runtime_env.ring_heap = [1024, 2048, '4KiB', 8192]
        tensor.x = { value = 9.5, atol = 0.5 }
        scalar.n = 4",
    );
    let [plain, other] = <[Scene; 2]>::try_from(cases.unwrap()).unwrap();
    assert_eq!((&*plain.full_name, plain.runtime), ("s.plain", None));
    assert_eq!(plain.config.runtime_env.ring_heap, [65536; 4]);
    assert_eq!(
        (plain.scalars[0].bits, other.scalars[0].bits),
        (0xFFFF_FFFF, 4)
    );
    assert_eq!(
        (other.runtime, other.config.aicpu_thread_num),
        (Some(Runtime::HostBuildGraph), 3)
    );
    assert_eq!(other.config.runtime_env.ring_heap, [1024, 2048, 4096, 8192]);
    assert_eq!(other.config.runtime_env.ring_dep_pool, [8; 4]);
    let wrong = |case: &Scene| {
        case.job(&Overrides::default())
            .unwrap()
            .check(&Meter::default())[0]
            .verdict
            .wrong
    };
    assert_eq!((wrong(&plain), wrong(&other)), (2, 0));
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let tensor = |keys: &str| format!("[[tensor]]\nname = 'x'\n{keys}");
    let kernel =
        |id: u32| format!("[[kernel]]\nid = {id}\ncore_type = 'aiv'\nsource = 'Cargo.toml'\n");
    for (body, expected) in [
        (
            "[[kernels]]".into(),
            "3: the scene has no key \"kernels\"; did you mean kernel?",
        ),
        (
            "[kernel]".into(),
            "3: kernel is a table, but must be a list of tables, each headed [[kernel]]",
        ),
        (
            "\n[[kernel]]\nid = 0".into(),
            "4: kernel needs the key core_type",
        ),
        (
            kernel(1024),
            "4: id is 1024, but must be a whole number from 0 to 1023",
        ),
        (
            kernel(7) + &kernel(7),
            "8: id 7 is taken already, at s.toml:4",
        ),
        (
            kernel(0).replace("aiv", "cube"),
            "5: core_type is \"cube\", but must be one of \"aic\", \"aiv\"",
        ),
        (
            kernel(0).replace("Cargo", "no"),
            "6: source names no.toml: No such file",
        ),
        ("name = \n".into(), "3: this is not TOML"),
        (
            "name = '../up'".into(),
            "3: name is \"../up\", but must be up to 100 letters",
        ),
        (
            "aicpu_thread_num = 1".into(),
            "3: aicpu_thread_num is 1, but a run needs",
        ),
        (
            "runtime_env.ring_task_window = 100".into(),
            "3: ring_task_window is 100 for ring 0",
        ),
        (
            "runtime_env.ring_heap = [1, 2]".into(),
            "3: ring_heap is a list of 2, but must be a size",
        ),
        (
            tensor("shpae = [1]"),
            "5: tensor has no key \"shpae\"; did you mean shape?",
        ),
        (
            tensor("colour = 1"),
            "5: tensor has no key \"colour\"; it takes name, dtype,",
        ),
        (tensor("value = 1"), "3: tensor needs a shape"),
        (
            tensor("shape = [2, -1]"),
            "5: shape is -1, but must be a whole number",
        ),
        (
            tensor("value = [1]\nseed = 1"),
            "6: seed cannot be given beside value",
        ),
        (
            tensor("value = [\n[1, 2],\n[3]]"),
            "7: value is a list of 1, but must be a list of 2",
        ),
        (
            tensor("value = [1e60]"),
            "5: value is 1e60, but must be a number that fits FLOAT32",
        ),
        (
            tensor("dtype = 'int8'\nvalue = [1.5]"),
            "6: value is 1.5, but must be a number that fits INT8",
        ),
        (
            tensor("dtype = 'int8'\nseed = 0\nrange = [0, 129]"),
            "7: range is a list of 2, but must be [low, end]",
        ),
        (
            tensor("expect = [1]\ndirection = 'in'"),
            "6: direction is \"in\", but must be \"inout\"",
        ),
        (
            tensor("expect = [1]\nrtol = nan"),
            "6: rtol is nan, but must be a finite number",
        ),
        (
            tensor("shape = [1]\n[[case]]\nname = 'a'\ntensor.X = {}"),
            "8: tensor has no key \"X\"; did you mean x?",
        ),
        (
            "[[scalar]]\nname = 'n'\nvalue = 1".into(),
            "3: scalar needs the key dtype",
        ),
    ] {
        let error = read(&body).unwrap_err().to_string();
        assert!(error.starts_with(&format!("s.toml:{expected}")), "{error}");
    }
    for (text, expected) in [
        ("", "must begin with version = 1"),
        ("version = '1'", "version is \"1\", but must be 1"),
        ("version = 2\nnovelty = 1", "version is 2, but must be 1"),
    ] {
        let error = read::cases(Path::new("s.toml"), text).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_list_of_another_shape_is_refused() {
    let case = read("[[tensor]]\nname = 'x'\nshape = [1, 2]\nexpect = [[1], [2]]")
        .unwrap()
        .remove(0);
    assert_eq!(
        format!("{:#}", case.job(&Overrides::default()).err().unwrap()),
        "s.toml:3: tensor x: the list has shape [2, 1], but the tensor's is [1, 2]"
    );
}
