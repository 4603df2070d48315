use crate::support::{Answer, Dir, RLIT, need, project};

#[needs("cmake", "ctest")]
#[test]
fn the_example_runs_from_its_target_and_from_ctest() {
    let cmake = need("cmake");
    let dir = Dir::new();
    let example = "my project/examples/cmake";
    std::fs::create_dir(dir.path("my project")).unwrap();
    let mut copy = dir.program("cp");
    Answer::of(copy.arg("-r").args([project("cmake"), project("examples")]).arg("my project")).exits(0);
    let cmake = |args: &[&str]| Answer::of(dir.program(&cmake).args(args));
    let ctest = || Answer::of(dir.program("ctest").args(["-L", "rlit", "-V"]).current_dir(dir.path("the build")));

    cmake(&["-S", example, "-B", "the build", &format!("-DRLIT_EXECUTABLE={RLIT}")]).exits(0);
    cmake(&["--build", "the build", "--target", "check-all"]).exits(0).says("Passed: 2");
    ctest().exits(0).says("Passed: 2");
    assert_eq!(std::fs::read_dir(dir.path(example).join("test")).unwrap().count(), 3);

    // The target rebuilds the tool, and a failed test fails both.
    let source = format!("{example}/blocks.c");
    dir.write(&source, dir.read(&source).replace(" + size - 1", ""));
    let broken = cmake(&["--build", "the build", "--target", "check-blocks"]);
    assert_ne!(broken.says("FAIL: blocks :: rounding.test").status, Some(0));
    assert_ne!(ctest().status, Some(0));
}
