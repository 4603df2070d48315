//! The `--html` page as someone uses it to find a failure's cause. One launch of the browser serves every check.

use super::browser::Browser;
use crate::support::Dir;
use serde_json::{Value, json};

const NAMES: &str = "#rows .name";
const SELECTED: &str = "#details h2";
const GIB: u64 = 1 << 30;
const ARCHS: [&str; 7] = ["gfx1030", "gfx1100", "gfx1200", "gfx906", "gfx908", "gfx90a", "gfx942"];
const LONG_NAME: &str = "unit/rocblas-test/quick/gemm_strided_batched_ex.f16_r_f16_r_f32_r_NN_1024_1024_1024_alpha_";

fn result(path: &str, arch: &str, code: &str) -> Value {
    let target = format!("hip:{arch}");
    json!({ "name": format!("s :: {path} [{target}]"), "target": target, "backend": "hip", "code": code, "elapsed": 1 })
}

fn with_lease(mut result: Value, bytes: u64, from: f64, until: f64) -> Value {
    result["lease"] = json!({ "devices": ["hip:0"], "from": from, "until": until, "reserved_bytes": bytes });
    result
}

/// Sixty tests on seven archs, with failures on the last arch only.
fn results() -> Value {
    let mut tests = Vec::new();
    for arch in ARCHS {
        tests.extend((0..60).map(|n| result(&format!("t{n:02}.hip"), arch, "PASS")));
        tests.push(result("scan.hip", arch, if arch == "gfx942" { "FAIL" } else { "PASS" }));
    }
    let filler = "a line of a long log\n".repeat(300);
    tests.last_mut().unwrap()["output"] = format!("{filler}scan.hip:9: error: the sums differ\n{filler}").into();
    for (path, code) in [
        ("sort&merge #2.hip", "FAIL"),
        ("known.hip", "XFAIL"),
        ("flaky.hip", "FLAKYPASS"),
        ("busy.hip", "SKIPPED"),
        ("huge.hip", "UNSUPPORTED"),
        (&format!("{LONG_NAME}1"), "PASS"),
        (&format!("{LONG_NAME}2"), "PASS"),
    ] {
        tests.push(result(path, "gfx942", code));
    }
    // For the first 6 of 10 seconds, 51.5 GiB of the card's 80 are held.
    tests.push(with_lease(result("large.hip", "gfx942", "PASS"), 40 * GIB, 0.0, 6.0));
    tests.extend((0..23).map(|n| with_lease(result(&format!("small{n}.hip"), "gfx942", "PASS"), GIB / 2, 0.1, 6.0)));
    tests.push(with_lease(result("late.hip", "gfx942", "PASS"), 60 * GIB, 6.0, 10.0));

    let card = json!({ "label": "hip:0", "name": "Sample Card", "arch": "gfx942", "total_bytes": 80 * GIB });
    let run = json!({ "selected": tests.len(), "discovered": tests.len() + 1, "devices": [card] });
    let excluded = json!([{ "name": "s :: nightly.hip [hip:gfx942]", "backend": "hip", "target": "hip:gfx942" }]);
    json!({ "tests": tests, "rlit": { "version": 1, "run": run, "suites": {}, "codes": {}, "excluded": excluded } })
}

#[needs("chromium")]
#[test]
fn the_page_can_be_shared_read_and_used_without_a_mouse() {
    let dir = Dir::new();
    dir.write("r.json", results().to_string());
    dir.rlit(&["--html", "r.html", "--merge", "r.json"]).exits(1);
    let mut page = Browser::open(&dir, "r.html");
    let address = page.address();
    for check in [
        the_address_holds_the_selection_and_the_filters,
        a_failure_on_the_last_of_seven_targets_is_in_view,
        a_long_log_opens_at_its_error_and_can_grow,
        the_grid_is_one_tab_stop_and_follows_the_arrow_keys,
        long_names_show_their_ends,
        the_timeline_is_to_scale,
        a_drag_shows_its_range_and_a_double_click_only_zooms_out,
        codes_and_excluded_tests_can_be_found,
        all_text_has_enough_contrast,
    ] {
        // What a browser leaves of a small laptop's screen.
        page.resize(1366, 650);
        page.visit(&address);
        check(&mut page);
        assert_eq!(page.incidents, Vec::<Value>::new());
    }
}

fn the_address_holds_the_selection_and_the_filters(page: &mut Browser) {
    let (first, second) = ("s :: scan.hip [hip:gfx942]", "s :: sort&merge #2.hip [hip:gfx942]");
    assert_eq!(page.text(SELECTED), first);
    page.click("#codes .fail");
    page.choose("#order", 1);
    page.search("merge");
    let link = page.address();

    page.back();
    assert_eq!((page.text(SELECTED), page.eval("search.value"), page.texts(NAMES).len()), (first.into(), "".into(), 2));

    page.visit(&link);
    assert_eq!((page.text(SELECTED), page.texts(NAMES).len()), (second.into(), 1));
    assert_eq!(page.eval("[search.value, order.value]"), json!(["merge", "name"]));
    assert_eq!(page.text("#codes [aria-pressed=true]"), "2Failed");

    // A link into another report must not show some other failure as if it were the one meant.
    page.visit(&format!("{}&zoom=x~-1&code=NONE&order=&target=tpu", link.replace("sort", "gone")));
    assert!(page.text(SELECTED).starts_with("This report has no result named s :: gone&merge"));
    assert_eq!(page.texts(NAMES).len(), 1);
}

fn a_failure_on_the_last_of_seven_targets_is_in_view(page: &mut Browser) {
    assert!(page.can_see("#rows button.fail"));
    let address = page.address();
    page.visit(&format!("{address}#test=s+::+t59.hip+[hip:gfx90a]"));
    assert!(page.can_see("#rows [aria-current=true]"));
    page.choose("#target", 2);
    assert_eq!(page.texts("#columns div"), ["Test", "hip:gfx906"]);
}

fn a_long_log_opens_at_its_error_and_can_grow(page: &mut Browser) {
    let size = "[attempts.clientWidth, attempts.clientHeight / parseFloat(getComputedStyle(
        document.querySelector('pre')).lineHeight)]";
    let (width, lines): (f64, f64) = serde_json::from_value(page.eval(size)).unwrap();
    assert!(lines >= 18.0, "{lines} lines");
    assert!(page.can_see("pre .error") && page.can_see(SELECTED));

    page.click("#expand");
    let expanded: (f64, f64) = serde_json::from_value(page.eval(size)).unwrap();
    assert!(expanded.0 > 2.0 * width && expanded.1 >= 28.0, "{expanded:?}");
    assert!(page.can_see("pre .error"));
    page.press("Escape");
    assert!(page.can_see("#rows button.fail"));
}

fn the_grid_is_one_tab_stop_and_follows_the_arrow_keys(page: &mut Browser) {
    page.resize(600, 800);
    page.search("t0");
    page.eval("nowhere.focus()");
    page.press("Tab");
    for (key, test) in [
        ("Home", "t00.hip [hip:gfx942]"),
        ("ArrowRight", "t00.hip [hip:gfx90a]"),
        ("End", "t00.hip [hip:gfx1200]"),
        ("ArrowDown", "t01.hip [hip:gfx1200]"),
        ("ArrowLeft", "t01.hip [hip:gfx1100]"),
        ("ArrowLeft", "t01.hip [hip:gfx1030]"),
        ("PageDown", "t09.hip [hip:gfx1030]"),
        ("ArrowUp", "t08.hip [hip:gfx1030]"),
    ] {
        page.press(key);
        assert_eq!(page.eval("document.activeElement.title"), format!("s :: {test}"), "after {key}");
        assert!(page.can_see(":focus"), "after {key}");
    }
    page.press("Enter");
    assert_eq!(page.text(SELECTED), "s :: t08.hip [hip:gfx1030]");
    page.press("Tab");
    assert_eq!(page.eval("document.activeElement.id"), "expand");
}

fn long_names_show_their_ends(page: &mut Browser) {
    page.search("alpha");
    let ends = "[...document.querySelectorAll('.name bdi')].map(name => {
        const range = new Range(), text = name.firstChild, cell = name.closest('.name').getBoundingClientRect();
        range.setStart(text, text.length - 7);
        range.setEnd(text, text.length);
        const end = range.getBoundingClientRect(), isCut = name.offsetWidth > cell.width;
        return isCut && end.left > cell.left && end.right < cell.right && String(range) })";
    assert_eq!(page.eval(ends), json!(["alpha_1", "alpha_2"]));
}

fn the_timeline_is_to_scale(page: &mut Browser) {
    // The share of the plot's height that is below the highest painted pixel, a third of the way across.
    let share = "{ const canvas = document.querySelector('canvas'), x = canvas.width / 3;
        const pixels = canvas.getContext('2d').getImageData(x, 0, 1, canvas.height).data;
        const painted = [...Array(canvas.height).keys()].filter(y => pixels[4 * y + 3] > 100 && pixels[4 * y] < 150);
        const height = canvas.height - MARGIN.top - MARGIN.bottom;
        (MARGIN.top + height - painted[0]) / height }";
    let drawn = 80.0 * page.eval(share).as_f64().unwrap();
    assert!((drawn - 51.5).abs() < 1.5, "{drawn} GiB");
}

fn a_drag_shows_its_range_and_a_double_click_only_zooms_out(page: &mut Browser) {
    let selected = page.text(SELECTED);
    page.mouse("mousePressed", "canvas", (0.7, 0.5));
    page.mouse("mouseMoved", "canvas", (0.9, 0.5));
    let covered = "document.querySelector('.band').offsetWidth / document.querySelector('canvas').offsetWidth";
    assert!((page.eval(covered).as_f64().unwrap() - 0.2).abs() < 0.01);
    let range = page.text("#tip");
    assert!(range.starts_with("6.") && range.contains(" s to "), "{range}");
    page.mouse("mouseReleased", "canvas", (0.9, 0.5));
    assert!(page.address().contains("zoom=6.") && page.text("#zoom-out").ends_with(&range));

    page.double_click_at("canvas", (0.3, 0.6));
    assert_eq!(page.text(SELECTED), selected);
    assert!(!page.address().contains("zoom"));
    assert_eq!(page.eval("String(getSelection())"), "");
    page.click_at("canvas", (0.3, 0.6));
    assert_eq!(page.text(SELECTED), "s :: large.hip [hip:gfx942]");
}

fn codes_and_excluded_tests_can_be_found(page: &mut Browser) {
    page.click("#codes .excluded");
    assert_eq!(page.texts(NAMES), ["nightly.hip"]);
    page.click("#codes .excluded");
    for (text, name) in [("xfail", "known.hip"), ("nightly", "nightly.hip"), ("excluded", "nightly.hip")] {
        page.search(text);
        assert_eq!(page.texts(NAMES), [name]);
    }
}

fn all_text_has_enough_contrast(page: &mut Browser) {
    // The texts whose contrast, as WCAG 2 defines it, is under 4.5:1. A canvas blends the layers of backgrounds.
    let faint = "{ const pen = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
        const luminance = colours => {
            for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(c => c / 255)
                .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05 };
        const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
        [...document.body.querySelectorAll('*')]
            .filter(e => e.checkVisibility() && [...e.childNodes].some(n => n.nodeValue?.trim()))
            .filter(e => { const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
                           return Math.max(ratio, 1 / ratio) < 4.5 })
            .map(e => e.textContent) }";
    for code in ["fail", "flaky", "skipped", "pass", "unsupported", "excluded"] {
        page.click(&format!("#codes .{code}"));
        page.click(&format!("#rows button.{code}"));
        for scheme in ["dark", "light"] {
            page.prefer_scheme(scheme);
            assert_eq!(page.eval(faint), json!([]), "{code}, {scheme}");
        }
        page.click(&format!("#codes .{code}"));
    }
}
