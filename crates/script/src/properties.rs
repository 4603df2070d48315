//! Seeded property tests of the test language.

use super::*;
use fastrand::Rng;
use rlit_base::dialect::Dialect;

/// A random expression over `a`, `b` and `c`, with its value when just `a` holds.
fn expression(rng: &mut Rng, depth: u32) -> (String, bool) {
    if depth == 0 || rng.u8(..4) == 0 {
        let atoms = [("a", true), ("b", false), ("{{a|c}}", true), ("c{{.*}}", false), ("gpu-mem < 1G", true)];
        let (text, value) = atoms[rng.usize(..atoms.len())];
        return (text.to_owned(), value);
    }
    let ((left, x), (right, y)) = (expression(rng, depth - 1), expression(rng, depth - 1));
    match rng.u8(..3) {
        0 => (format!("!({left})"), !x),
        1 => (format!("({left})&&({right})"), x && y),
        _ => (format!("{left} || {right}"), x || y),
    }
}

#[test]
fn an_expression_has_the_value_that_it_was_built_with() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let (text, value) = expression(&mut rng, 5);
        assert_eq!(evaluate(&text, &BTreeSet::from(["a".to_owned()])), Ok(value), "{text}");
    }
}

#[test]
fn any_text_gives_lines_or_an_error_on_one_of_its_lines() {
    const PIECES: &str = "\nRUN:,\nRUN: ,\nDEFINE: %{a} =,\nREDEFINE: %{a}=,\nXFAIL:,END.,\\,%if ,a,%{,%},%else,%%,%s,%{a},\
        {{,}},(,),!,&&,',\",é,\r, ,%(line+1),gpu-mem>,1,[,*,?";
    let pieces: Vec<_> = PIECES.split(',').collect();
    let mut rng = Rng::with_seed(2);
    let mut expanded = 0;
    for _ in 0..20_000 {
        let source: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let expander = Expander {
            table: &Substitutions::default(),
            paths: &Paths { source: "/a b".into(), scratch: "/t".into(), forward_slashes: false },
            dialect: Dialect::Toml,
            recursion_limit: rng.bool().then_some(3),
            gpu_mem_unit: None,
            target: None,
            decide: &|expr| expr.evaluate(&|atom| Some(atom.matches("a"))),
        };
        match Script::parse(source.as_bytes(), Dialect::Toml, None).and_then(|script| expander.expand(&[], &script)) {
            Ok(lines) => expanded += lines.len(),
            Err(error) => assert!(error.line.is_some_and(|line| line as usize <= source.lines().count()), "{source:?}"),
        }
    }
    assert!(expanded > 2000, "too few cases got as far as a line: {expanded}");
}
