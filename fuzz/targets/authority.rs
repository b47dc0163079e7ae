//! An authority means one host to the proxy, to its rules and to any other parser. Nothing is dialled.
#![no_main]

use std::net::IpAddr;

use keyfold_net::{Blocklist, Guard, HostPattern, Origin, OriginPattern, Private, Url};

fn check(origin: &Origin) {
    assert_eq!(Origin::new(origin.is_secure(), &origin.authority()).as_ref(), Ok(origin));
    assert_eq!(origin.to_string().parse().as_ref(), Ok(origin));
    assert!(OriginPattern::from(origin).matches(origin));

    let host = origin.host();
    let bound: OriginPattern = "*.example.com".parse().unwrap();
    let is_beneath = host.ends_with(".example.com") && origin.is_secure() && origin.port() == 443;
    assert_eq!(bound.matches(origin), is_beneath);

    let list = Blocklist::parse("list", "example.net").unwrap();
    let guard = Guard { block: vec![list.into()], private: Private::All, ..Guard::default() };
    let is_metadata = match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => matches!(address, IpAddr::V4(address) if address.is_link_local()),
        // A resolver reads a name that ends in a number as an address, which no rule has seen.
        Err(_) => {
            assert!(!host.rsplit('.').next().unwrap().bytes().all(|byte| byte.is_ascii_digit()));
            host == "metadata.google.internal"
        }
    };
    if is_metadata || host == "example.net" || host.ends_with(".example.net") {
        assert!(guard.admit(origin).is_err());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    if let Ok(origin) = Origin::new(true, text) {
        check(&origin);
        assert_eq!(Origin::of(&Url::parse(&format!("https://{text}/")).unwrap()), Ok(origin));
    }
    if let Ok(origin) = text.parse::<Origin>() {
        check(&origin);
        if let Some(host) = text.parse::<http::Uri>().ok().as_ref().and_then(http::Uri::host) {
            assert_eq!(Origin::new(true, host).unwrap().host(), origin.host());
        }
    }
    if let Ok(pattern) = text.parse::<HostPattern>() {
        let shown = pattern.to_string();
        assert_eq!(shown.parse::<HostPattern>().unwrap().to_string(), shown);
    }
    if let Ok(pattern) = text.parse::<OriginPattern>() {
        assert!(pattern.only().is_none_or(|origin| pattern.matches(&origin)));
    }
    drop(Blocklist::parse("list", text));
});
