//! The forms that records come in, and broken ones.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{Trail, analyze, assert_has};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn sample() -> Trail {
    let mut trail = Trail::default();
    trail.calls(0, "shop-1", "ssm:GetParameter", 3, 2);
    trail.calls(1, "shop-2", "ssm:GetParameters", 1, 0);
    trail.call(1, "shop-2", "sts:AssumeRoleWithWebIdentity");
    trail
}

fn lookup_events(trail: &Trail) -> Value {
    let event = |record: &Value| json!({"EventName": "x", "CloudTrailEvent": record.to_string()});
    json!({"Events": trail.0.iter().map(event).collect::<Vec<_>>()})
}

fn lines(trail: &Trail) -> String {
    trail.0.iter().map(|record| format!("{record}\n")).collect()
}

fn report(files: &[(&str, &[u8])]) -> Value {
    serde_json::from_str(&analyze(files, &["-o", "json"]).unwrap()).unwrap()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    analyze(&[("bad.json", bytes.as_ref())], &[]).unwrap_err()
}

#[test]
fn every_form_gives_the_same_report() {
    let trail = sample();
    let pretty = format!("{:#}", json!({"Records": trail.0})).replace('\n', "\r\n");
    let members =
        trail.0.iter().flat_map(|it| gzip(json!({"Records": [it]}).to_string().as_bytes()));
    let forms: [(&str, Vec<u8>); 8] = [
        ("gzip", gzip(trail.delivery().as_bytes())),
        ("joined gzip files", members.collect()),
        ("lookup-events", lookup_events(&trail).to_string().into()),
        ("JSON Lines", lines(&trail).into()),
        ("a bare list", json!(trail.0).to_string().into()),
        (
            "EventBridge",
            trail.0.iter().map(|it| json!({"detail": it}).to_string()).collect::<String>().into(),
        ),
        ("a byte order mark", format!("\u{feff}{pretty}").into()),
        (
            "PowerShell",
            format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
    ];
    let expected = trail.report();
    assert_eq!(expected["buckets"][0]["calls"], 6);
    for (form, bytes) in forms {
        assert_eq!(report(&[("trail.json.gz", &bytes)]), expected, "{form}");
    }
}

#[test]
fn a_folder_counts_repeats_once_passes_over_digests_and_names_what_it_skips() {
    let trail = sample();
    let report = report(&[
        ("CloudTrail/2026/a.json.gz", &gzip(trail.delivery().as_bytes())),
        ("history.jsonl", lines(&trail).as_bytes()),
        ("CloudTrail-Digest/d.json.gz", &gzip(br#"{"digestEndTime": "x", "logFiles": []}"#)),
        ("CloudTrail-Insight/i.json", br#"{"Records": [{"insightDetails": {}}]}"#),
        ("history.csv", b"a,b"),
    ]);
    assert_eq!([&report["records"], &report["repeatedRecords"]], [14, 6]);
    assert_eq!([&report["buckets"][0]["calls"], &report["buckets"][0]["throttled"]], [6, 2]);
    assert_has(report["notes"][0].as_str().unwrap(), "history.csv");
}

#[test]
fn a_last_page_that_points_to_another_is_noted() {
    let mut page = lookup_events(&sample());
    page["NextToken"] = json!("TOKEN");
    assert_has(&analyze(&[("page.json", page.to_string().as_bytes())], &[]).unwrap(), "more pages");
    let both = format!("{page}{}", lookup_events(&sample()));
    assert_eq!(report(&[("pages.json", both.as_bytes())])["notes"], json!([]));
}

#[test]
fn a_broken_file_is_named_with_the_place_and_the_cause() {
    let good = lines(&sample());
    let cases = [
        (format!("{good}{{\"eventName\": tru}}"), "line 8, column 18: expected ident"),
        (format!("{good}{{\"eventName\": \"Get"), "line 8, column 19: the JSON ends too early"),
        (
            format!("{good}{{\"a\": 1}}"),
            "line 8, column 9: the object that ends here is not a CloudTrail record: it has no eventTime",
        ),
        (good.replace(":00Z", ":00"), "eventTime is not a time with a zone"),
        (
            "User name,Event time\n".to_owned(),
            "line 1, column 1: expected CloudTrail records in JSON",
        ),
        (String::new(), "there is nothing in it"),
        ("[".repeat(100_000), "nested deeper than the limit of 16"),
    ];
    for (text, cause) in cases {
        let error = error(text);
        assert_has(&error, "bad.json: ");
        assert_has(&error, cause);
    }
}

#[test]
fn the_place_is_right_far_into_a_file() {
    let text = lines(&sample()).repeat(1_000) + "  {\"a\":\n [1,\n  ?]}";
    assert_has(&error(text), "line 7003, column 3: expected value");
}

#[test]
fn gzip_data_that_is_cut_short_or_damaged_is_an_error() {
    let mut bytes = gzip(lines(&sample()).as_bytes());
    assert_has(&error(&bytes[..bytes.len() - 4]), "the gzip data is broken");
    let checksum = bytes.len() - 6;
    bytes[checksum] ^= 1;
    assert_has(&error(bytes), "the gzip data is broken");
}

#[test]
fn a_gzip_bomb_and_a_huge_value_stop_at_their_limits() {
    assert_has(&error(gzip(&vec![b' '; 1 << 20]).repeat(100)), "limit of 500 times");
    assert_has(&error(format!("{{\"a\": \"{}\"}}", "x".repeat(17 << 20))), "limit of 16 MiB");
}

#[test]
fn no_error_or_report_shows_a_token_or_an_access_key() {
    let record = sample().0[0].to_string();
    let broken = [
        json!({"userIdentity": record}),
        json!({"userIdentity": {"sessionContext": record}}),
        json!({"eventTime": record}),
        json!({"Events": [{"CloudTrailEvent": record[..record.len() - 1]}]}),
    ];
    let options: [&[&str]; 4] =
        [&[], &["-o", "json"], &["--support-request"], &["--draft-policy", "shop"]];
    let reports = options.map(|options| sample().analyze(options).unwrap());
    for text in broken.map(|it| error(it.to_string())).into_iter().chain(reports) {
        assert!(!text.contains("TOKEN") && !text.contains("ASIA"), "{text}");
    }
}

/// Drafting reads like any other run, but spares each case the compiling of the component.
fn draft(text: &[u8]) -> Result<String, String> {
    analyze(&[("trail.json", text)], &["--draft-policy", "shop"])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn a_record_is_read_wherever_a_chunk_ends(offset in 0..700usize, noise in any::<String>(), number in any::<f64>()) {
        let mut trail = sample();
        for record in &mut trail.0 {
            record["anything"] = json!(number);
            record["requestParameters"] = json!({"Records": [&noise, number]});
            record["userAgent"] = json!(noise);
        }
        let text = " ".repeat((128 << 10) - offset) + &trail.delivery();
        prop_assert_eq!(draft(text.as_bytes()), draft(sample().delivery().as_bytes()));
    }

    #[test]
    fn no_part_of_a_file_passes_for_the_whole(cut in any::<prop::sample::Index>()) {
        let text = lookup_events(&sample()).to_string();
        let error = draft(&text.as_bytes()[..1 + cut.index(text.len() - 1)]).unwrap_err();
        prop_assert!(error.contains("ends too early"), "{}", error);
    }

    #[test]
    fn what_is_not_json_is_rejected_with_a_place(
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(&b"{}[],:\"\\ 1e\n"[..]),
    ) {
        let mut bytes = sample().delivery().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        let outcome = draft(&bytes);
        if serde_json::from_slice::<Value>(&bytes).is_err() {
            prop_assert!(outcome.as_ref().is_err_and(|it| it.contains("trail.json: line ")), "{:?}", outcome);
        }
    }

    #[test]
    fn an_option_is_refused_or_goes_into_the_policy_unchanged(name in "[a-c1A. -]{0,4}", value in "[a-z0-9:#. -]{0,4}") {
        let (name_option, selector) = (format!("--name={name}"), format!("-lapp={value}"));
        match sample().analyze(&["--draft-policy", "shop", &name_option, &selector]) {
            Ok(yaml) => {
                let policy: Value = serde_saphyr::from_str(&yaml).unwrap();
                prop_assert_eq!(&policy["metadata"]["name"], &json!(name));
                prop_assert_eq!(&policy["spec"]["selector"]["matchLabels"]["app"], &json!(value));
            }
            Err(error) => prop_assert!(error.contains("expected"), "{}", error),
        }
    }
}
