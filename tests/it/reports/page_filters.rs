//! The `--html` page of a merged run on many cards. One launch of the browser serves every check.

use super::browser::Browser;
use crate::support::Dir;
use serde_json::{Value, json};

const NAMES: &str = "#rows .name";
const GIB: u64 = 1 << 30;

fn result(name: &str, code: &str, card: u32, (from, until): (f64, f64), peak: u64) -> Value {
    let lease = json!({
        "devices": [format!("hip:{card}")], "from": from, "until": until, "reserved_bytes": peak, "peak_bytes": peak,
    });
    let (job, host) = if card == 0 { ("one, shard 1/2", "node7") } else { ("ones", "node71") };
    json!({ "name": format!("s :: {name}"), "code": code, "elapsed": 2, "lease": lease, "job": job, "host": host })
}

fn results() -> Value {
    let mut tests = Vec::from_iter((0..8).map(|card| result(&format!("long{card}"), "PASS", card, (0.0, 900.0), GIB)));
    tests.push(result("brief-failure", "FAIL", 0, (300.001, 300.002), 1 << 20));
    tests.push(result("brief-large", "PASS", 0, (600.001, 600.002), 21 * GIB / 4));
    let mut case = result("case", "FAIL", 7, (1.0, 400.0), GIB);
    let filler = "a line of a long log\n".repeat(300);
    case["output"] = format!("last error: none\n{filler}a.cc:9: Failure\n{filler}").into();
    let attempts =
        [("FAIL", 5), ("FLAKYPASS", 1)].map(|(code, time)| json!({ "name": "", "code": code, "elapsed": time }));
    tests.push(case);
    tests.push(
        json!({ "name": "s :: retried", "code": "FLAKYPASS", "elapsed": 1, "attempts": attempts, "remark": "odd" }),
    );
    tests.push(json!({ "name": "s :: ruled", "code": "UNSUPPORTED", "reason": "a rule", "rule_reason": "bug 12" }));
    json!({ "tests": tests })
}

#[needs("chromium")]
#[test]
fn results_can_be_ordered_filtered_and_found_on_the_timeline() {
    let dir = Dir::new();
    dir.write("r.json", results().to_string());
    dir.rlit(&["--html", "r.html", "--merge", "r.json"]).exits(1);
    let mut page = Browser::open(&dir, "r.html");
    let address = page.address();
    for check in [
        the_orders_count_every_attempt,
        jobs_and_hosts_are_matched_exactly,
        the_selection_follows_the_search,
        leases_under_a_pixel_are_drawn,
        what_a_selection_changes_comes_into_view,
    ] {
        page.resize(1366, 650);
        page.visit(&address);
        check(&mut page);
        assert_eq!(page.incidents, Vec::<Value>::new());
    }
}

fn the_orders_count_every_attempt(page: &mut Browser) {
    page.choose("#order", 2);
    assert_eq!([&page.texts(NAMES)[0], &page.texts("#rows button")[0]], ["retried", "FLAKYPASS6.0 s"]);
    page.click("#rows button");
    assert!(page.text("#notes").contains("Remark: odd"));
    page.choose("#order", 3);
    // rlit's logs round 5.25 to the even digit.
    assert_eq!([&page.texts(NAMES)[0], &page.texts("#rows button")[0]], ["brief-large", "PASS5.2 GiB"]);
}

fn jobs_and_hosts_are_matched_exactly(page: &mut Browser) {
    let on_first_card = ["brief-failure", "brief-large", "long0"];
    for search in ["host:node7", "job:one", "job:\"one, shard 1/2\""] {
        page.search(search);
        assert_eq!(page.texts(NAMES), on_first_card);
    }
    page.search(" ");
    for list in ["#job", "#host"] {
        page.choose(list, 1);
        let link = page.address();
        page.visit(&link);
        assert_eq!(
            (page.texts(NAMES), page.texts("#cards > :not([hidden])").len()),
            (on_first_card.map(String::from).into(), 1)
        );
        page.choose(list, 0);
    }
}

fn the_selection_follows_the_search(page: &mut Browser) {
    assert_eq!(page.text("#selected"), "s :: brief-failure");
    page.search("case");
    assert!(page.text("#selected") == "s :: case" && !page.address().contains("brief"));
    assert!(page.can_see("pre .error:last-of-type"));
    page.search("nothing has this");
    assert!(!page.text("#selected").contains("::") && !page.address().contains("test="));
    assert!(page.text("#reasons").contains("a rule (bug 12)"));
}

fn leases_under_a_pixel_are_drawn(page: &mut Browser) {
    page.search("long0");
    let point = "(name => { const card = cards.get('hip:0'), { clientWidth, clientHeight } = card.canvas;
        const block = card.blocks.find(block => block.hold.result.path == name);
        const [x, y] = [MARGIN.left + block.x + 0.5, MARGIN.top + block.y + block.height / 2];
        const copy = new OffscreenCanvas(clientWidth, clientHeight).getContext('2d');
        copy.drawImage(card.canvas, 0, 0);
        return copy.getImageData(x, y, 1, 1).data[3] == 255 && [x / clientWidth, y / clientHeight] })";
    for (name, start) in [("brief-failure", "from 300.001 s"), ("brief-large", "from 600.001 s")] {
        let at = serde_json::from_value(page.eval(&format!("{point}({name:?})"))).unwrap();
        page.mouse("mouseMoved", "canvas", at);
        let tip = page.text("#tip");
        assert!(tip.contains(name) && tip.contains(start), "{tip}");
    }
}

fn what_a_selection_changes_comes_into_view(page: &mut Browser) {
    let (eighth_card, second_failure) = ("#cards > :last-child canvas", "#rows .row:nth-child(2) button");
    assert!(!page.can_see(eighth_card));
    page.click(second_failure);
    assert!(page.can_see(eighth_card));
    page.back();
    page.resize(420, 700);
    page.eval("scrollTo(0, 0)");
    assert!(!page.can_see("#selected"));
    page.eval(&format!("document.querySelector({second_failure:?}).click()"));
    assert!(page.can_see("#selected") && page.can_see("pre .error:last-of-type"));
}
