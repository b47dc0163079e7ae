//! The address rules, with a resolver and a dialler that touch no network.
#![allow(clippy::unwrap_used)]

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Mutex,
};

use futures_util::future::{BoxFuture, pending, ready};
use keyfold_net::{
    Blocklist, DialError, Guard, HostPattern, Network, Origin, OriginPattern, Private, Socket,
};

const PUBLIC: &str = "93.184.215.14";

/// Gives its answers in turn, and then the last again. An address that ends in 99 never answers, and
/// one that ends in 98 refuses.
#[derive(Debug, Default)]
struct Fake {
    answers: Vec<&'static str>,
    asked: Mutex<Vec<String>>,
    dialled: Mutex<Vec<String>>,
}

impl Fake {
    fn new(answers: &[&'static str]) -> Self {
        Self { answers: answers.into(), ..Self::default() }
    }
}

impl Network for Fake {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        let mut asked = self.asked.lock().unwrap();
        let answer = self.answers[asked.len().min(self.answers.len() - 1)];
        asked.push(name.into());
        match answer {
            "silence" => Box::pin(pending()),
            "failure" => Box::pin(ready(Err(io::Error::other("SERVFAIL")))),
            _ => Box::pin(ready(Ok(answer
                .split_whitespace()
                .map(|one| one.parse().unwrap())
                .collect()))),
        }
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        self.dialled.lock().unwrap().push(address.to_string());
        match address.ip().to_string() {
            ip if ip.ends_with("99") => Box::pin(pending()),
            ip if ip.ends_with("98") => {
                Box::pin(ready(Err(io::ErrorKind::ConnectionRefused.into())))
            }
            _ => Box::pin(ready(Ok(Box::new(tokio::io::duplex(1).0) as _))),
        }
    }
}

fn patterns(texts: &str) -> Vec<HostPattern> {
    texts.split_whitespace().map(|text| text.parse().unwrap()).collect()
}

#[track_caller]
fn all(guard: &Guard, answer: &'static str, urls: &str, rule: &str) {
    for url in urls.split_whitespace() {
        let url = if url.contains("//") { url.into() } else { format!("http://{url}/") };
        let found =
            guard.judge(&Fake::new(&[answer]), &url).map_or_else(|denial| denial.rule, |()| "");
        assert_eq!(found, rule, "{url} at {answer}");
    }
}

#[test]
fn metadata_is_refused_whatever_is_allowed() {
    let open = Guard {
        private: Private::All,
        allow: Some(patterns("* 169.254.0.0/16")),
        ..Guard::default()
    };
    let hosts = "169.254.169.254 169.254.170.2 169.254.169.253 100.100.100.200 168.63.129.16 [fd00:ec2::254]
        metadata.google.internal METADATA.goog. 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518
        [::ffff:169.254.169.254] [::a9fe:a9fe] [64:ff9b::a9fe:a9fe] [2002:a9fe:a9fe::] user:x@169.254.169.254
        １６９．２５４．１６９．２５４ %31%36%39.254.169.254";
    all(&open, PUBLIC, hosts, "metadata-address");
    all(&open, "93.184.215.14 169.254.169.254", "example.com", "metadata-address");
}

#[test]
fn what_is_not_public_is_refused_unless_allowed() {
    let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0 0.0.0.0 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1
        100.127.255.255 192.0.0.8 198.18.0.1 192.0.2.1 203.0.113.9 224.0.0.1 255.255.255.255 [::] [::1] [fc00::1]
        [fe80::1] [fec0::1] [ff02::1] [2001:db8::1] [2001::1] [::ffff:127.0.0.1] [::ffff:8.8.8.8] [64:ff9b::a00:1]
        [64:ff9b:1::808:808] [2002:7f00:1::]";
    all(&Guard::default(), PUBLIC, hosts, "private-address");
    all(&Guard { private: Private::All, ..Guard::default() }, PUBLIC, hosts, "");
    let public = "8.8.8.8 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 223.255.255.1 [2606:4700::1111]
        [64:ff9b::808:808] example.com https://my_host.example:8443/a?b#c";
    all(&Guard::default(), PUBLIC, public, "");
}

#[test]
fn leave_can_be_for_one_name_range_or_port() {
    let private = Private::Only(patterns("db.internal 10.1.0.0/16 127.0.0.1:8080"));
    let guard = Guard { private, ..Guard::default() };
    all(&guard, "192.168.0.5", "db.internal 10.1.2.3 127.0.0.1:8080", "");
    all(&guard, "192.168.0.5", "x.db.internal 10.2.0.1 127.0.0.1:8081", "private-address");
    all(&guard, "10.1.0.9", "other.internal", "");
    all(&guard, "10.1.0.9 10.2.0.9", "other.internal", "private-address");
}

#[test]
fn a_fake_ip_resolvers_range_can_be_allowed_and_metadata_cannot() {
    let private = Private::Only(patterns("198.18.0.0/15 169.254.0.0/16"));
    let guard = Guard { private, ..Guard::default() };
    all(&Guard::default(), "198.19.0.7", "example.com", "private-address");
    all(&guard, "198.19.0.7", "example.com", "");
    all(&guard, "10.0.0.7", "example.com", "private-address");
    all(&guard, "169.254.169.254", "example.com", "metadata-address");
}

#[test]
fn only_a_clear_http_url_passes() {
    let urls = r"ftp://example.com file:///etc/passwd //example.com http:// http://example.com:0 http://example.com:99999
        http://example.com\@127.0.0.1/ http://a@b@example.com/ http:///example.com http://a..example http://[::1";
    all(&Guard::default(), PUBLIC, urls, "bad-url");
    for url in
        ["example.com", "http:example.com", "http://exam\nple.com", "http://a b@example.com", ""]
    {
        assert_eq!(Guard::default().judge(&Fake::new(&[PUBLIC]), url).unwrap_err().rule, "bad-url");
    }
    for authority in
        ["a@example.com:443", "example.com:443:1", "example.com:", "example.com/x", "::1", "a:+1"]
    {
        assert!(Origin::new(true, authority).is_err(), "{authority}");
    }
}

#[test]
fn the_blocklist_covers_subdomains_and_wildcards() {
    let file = "# ads\r\n\r\n  HTTPS://WWW.Ads.Example./path # why\r\n*.sub.example\rcdn-*.example\nbücher.example\n
        127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 0.0.0.0\n0.0.0.0\tone.example two.example\n8.8.8.0/24\nport.example:81";
    let guard = Guard {
        block: vec![Blocklist::parse("ads.txt", file).unwrap().into()],
        ..Guard::default()
    };
    let blocked =
        "ads.example www.ads.example a.b.ADS.example. a.sub.example a.b.sub.example cdn-7.example
        xn--bcher-kva.example BÜCHER.example two.example 8.8.8.8 port.example:81 a.port.example:81";
    all(&guard, PUBLIC, blocked, "blocked-site");
    all(
        &guard,
        PUBLIC,
        "bads.example ads.example.org sub.example cdn.example port.example ads.example@ok.example",
        "",
    );
    all(&guard, "8.8.8.8", "ok.example", "blocked-site");
    let denial = guard.admit(&"http://x.ads.example".parse().unwrap()).unwrap_err();
    assert_eq!(
        denial.to_string(),
        "blocked-site: x.ads.example is blocked by ads.example in ads.txt"
    );
    for bad in ["a.example, b.example", "10.*", "||ads.example^", "a b"] {
        assert_eq!(
            Blocklist::parse("", &format!("ok.example\r\n{bad}")).unwrap_err().0,
            2,
            "{bad}"
        );
    }
}

#[tokio::test]
async fn an_allowlist_refuses_the_rest_before_any_look_up() {
    let bound = vec!["api.example".parse().unwrap()];
    let guard = Guard {
        allow: Some(patterns("pypi.example *.git.example:443")),
        bound,
        ..Guard::default()
    };
    all(&guard, PUBLIC, "pypi.example https://a.git.example https://api.example", "");
    all(
        &guard,
        PUBLIC,
        "x.pypi.example https://git.example a.git.example api.example 8.8.8.8",
        "not-allowed",
    );
    let network = Fake::new(&[PUBLIC]);
    assert!(guard.dial(&network, &"http://stolen.evil.example".parse().unwrap()).await.is_err());
    assert!(network.asked.lock().unwrap().is_empty());
}

#[test]
fn a_key_is_bound_to_one_scheme_host_and_port() {
    let fits = |pattern: &str, url: &str| {
        pattern.parse::<OriginPattern>().unwrap().matches(&url.parse().unwrap())
    };
    assert!(
        fits("API.example.", "https://api.example:443")
            && fits("http://[::1]:81/", "http://[::1]:81")
    );
    assert!(
        fits("*.api.example", "https://eu.api.example")
            && !fits("*.api.example", "https://api.example")
    );
    for url in [
        "http://api.example",
        "http://api.example:443",
        "https://api.example:8443",
        "https://x.api.example",
    ] {
        assert!(!fits("api.example", url), "{url}");
    }
    for bad in [
        "*",
        "*.com",
        "api*.example",
        "api.example/v1",
        "10.0.0.0/8",
        "ftp://api.example",
        "u:p@api.example",
        "",
    ] {
        assert!(bad.parse::<OriginPattern>().is_err(), "{bad}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_address_that_was_checked_is_the_one_dialled() {
    let (guard, origin) = (Guard::default(), "https://example.com".parse().unwrap());
    let rebinding = Fake::new(&[PUBLIC, "127.0.0.1"]);
    assert!(guard.dial(&rebinding, &origin).await.is_ok());
    assert!(matches!(guard.dial(&rebinding, &origin).await, Err(DialError::Denied(_))));
    assert_eq!(*rebinding.dialled.lock().unwrap(), ["93.184.215.14:443"]);

    for (answer, rule) in [
        ("93.184.215.14 10.0.0.1", "private-address"),
        ("failure", "unresolved-host"),
        ("silence", "unresolved-host"),
        ("", "unresolved-host"),
    ] {
        let network = Fake::new(&[answer]);
        let Err(DialError::Denied(denial)) = guard.dial(&network, &origin).await else {
            panic!("{answer}")
        };
        assert!(
            denial.rule == rule
                && denial.reason.contains("example.com")
                && !denial.reason.contains("10.0")
        );
        assert!(network.dialled.lock().unwrap().is_empty());
    }

    let slow = Fake::new(&["8.8.8.99 8.8.8.98 8.8.8.8 8.8.8.9"]);
    assert!(guard.dial(&slow, &origin).await.is_ok());
    assert_eq!(slow.dialled.lock().unwrap().len(), 3);
    for answer in ["8.8.8.98", "8.8.8.99 8.8.8.98"] {
        assert!(matches!(
            guard.dial(&Fake::new(&[answer]), &origin).await,
            Err(DialError::Failed(_))
        ));
    }
}

#[test]
fn a_wildcard_may_stand_in_a_punycode_label() {
    let pattern: keyfold_net::HostPattern = "XN--**.example".parse().unwrap();
    assert_eq!(
        pattern.to_string().parse::<keyfold_net::HostPattern>().unwrap().to_string(),
        "xn--*.example"
    );
    assert!(pattern.matches(&"https://bücher.example".parse().unwrap()));
    assert!(!pattern.matches(&"https://books.example".parse().unwrap()));
}
