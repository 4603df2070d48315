//! A CMake build tree. Each verdict here is also that of the platform's own ctest.

use crate::support::{Dir, built};
use std::env::consts::EXE_SUFFIX;

const TREE: &str = r#"
add_test(passes act true)
add_test(fails act false)
add_test(beside sub/act true)
add_test(missing nothing)
add_test(skips act exit 77)
add_test(negative act exit -1)
add_test(crashes act crash)
add_test(lines act lines 2)
add_test(words act words "a b" "c\"d")
add_test(path act printenv PATH)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(negative crashes PROPERTIES WILL_FAIL ON)
set_tests_properties(lines PROPERTIES PASS_REGULAR_EXPRESSION "^1\n2\n$")
set_tests_properties(words PROPERTIES PASS_REGULAR_EXPRESSION "^.a b..c\"d.")
set_tests_properties(path PROPERTIES ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:first"
  PASS_REGULAR_EXPRESSION "^first[:;].*actor")
"#;

#[needs("ctest")]
#[test]
fn each_entry_gets_ctests_verdict() {
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", TREE).write("sub/CTestTestfile.cmake", "");
    let [act, own] = ["act", "sub/act"].map(|name| format!("{name}{EXE_SUFFIX}"));
    std::fs::copy(built::actor().join(act), dir.path(&own)).unwrap();
    let answer = dir.rlit(&["-v", "-j2", "."]);
    answer.exits(1).gives("skips", "SKIPPED").gives("missing", "UNRESOLVED");
    for name in ["passes", "beside", "negative", "lines", "words", "path"] {
        answer.gives(name, "PASS");
    }
    answer.gives("fails", "FAIL").gives("crashes", "FAIL");
}
