//! A scope is the whole truth.
#![allow(clippy::unwrap_used)]

use keyfold_core::{
    Scope, enable_multiplexing, get_secret, process_env, spawn, spawn_blocking, spawn_thread,
};
use tokio::task::yield_now;

fn tenant(n: usize) -> Scope {
    enable_multiplexing();
    let values = [("KEY".into(), format!("fake-{n}").into()), (format!("ONLY_{n}"), "x".into())];
    Scope::new(format!("p{n}").parse().unwrap(), values)
}

fn assert_tenant(n: usize) {
    assert_eq!(get_secret("KEY").unwrap().unwrap().expose(), format!("fake-{n}").as_bytes());
    assert!(get_secret(&format!("ONLY_{}", (n + 1) % 100)).unwrap().is_none());
}

#[test]
fn a_missing_name_is_missing_unless_global() {
    assert!(process_env::var("CARGO_PKG_NAME").is_some());
    tenant(0).enter(|| {
        assert!(get_secret("CARGO_PKG_NAME").unwrap().is_none());
        assert!(get_secret("PATH").unwrap().is_some());
    });
    assert!(process_env::var("KEY").is_none());
}

#[test]
fn an_inner_scope_hides_the_outer_one_until_it_ends_or_panics() {
    tenant(1).enter(|| {
        tenant(0).enter(|| assert_tenant(0));
        assert!(std::panic::catch_unwind(|| tenant(0).enter(|| panic!("expected"))).is_err());
        assert_tenant(1);
    });
    assert!(get_secret("KEY").is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_thousand_tasks_over_a_hundred_profiles_see_only_their_own() {
    let scopes: Vec<_> = (0..100).map(tenant).collect();
    let tasks: Vec<_> = (0..1000)
        .map(|task| {
            let n = task % 100;
            spawn(scopes[n].run(async move {
                for _ in 0..10 {
                    yield_now().await;
                    assert_tenant(n);
                    let nested = async move {
                        yield_now().await;
                        spawn(async move { assert_tenant(n) }).await.unwrap();
                    };
                    spawn(nested).await.unwrap();
                }
                spawn_blocking(move || assert_tenant(n)).await.unwrap();
                spawn_thread(move || assert_tenant(n)).join().unwrap();
            }))
        })
        .collect();
    for task in tasks {
        task.await.unwrap();
    }
}

#[tokio::test]
#[expect(clippy::disallowed_methods, reason = "shows what the ban is for")]
async fn a_raw_spawn_loses_the_scope_loudly() {
    let read = tenant(0).run(async { tokio::spawn(async { get_secret("KEY") }).await.unwrap() });
    assert_eq!(read.await.unwrap_err().name, "KEY");
}

#[test]
fn debug_output_holds_no_value() {
    assert!(!format!("{:?}", tenant(7)).contains("fake"));
}
