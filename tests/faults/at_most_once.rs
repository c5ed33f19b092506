//! A charge whose fate is unknown is never sent again.

use futures_util::future::join_all;

use crate::fixtures::*;
use crate::support::{Redis, eventually};

#[tokio::test]
async fn a_charge_whose_reply_never_comes_is_made_once() {
    assert_charged_once(SHORT_TIMEOUT, Fault::LoseReplies).await;
}

#[tokio::test]
async fn a_charge_whose_connection_breaks_before_the_reply_is_made_once() {
    assert_charged_once(LONG_TIMEOUT, Fault::Cut).await;
}

/// Loses the reply to a check, and then lets `sequel` happen.
async fn assert_charged_once(timeout: &str, sequel: Fault) {
    let redis = Redis::start().await;
    let network = Proxy::to(redis.port).await;
    let service = enforcing_on(&network.redis_url(), timeout, 10).await;

    // The lost reply may be a heartbeat's, with the check unsent behind it. Then try again.
    eventually("a charge is made and its reply lost", async || {
        let lost = network.lost();
        network.cause(Fault::LoseReplies);
        let meanwhile = async {
            eventually("a reply is lost", async || network.lost() > lost).await;
            network.cause(sequel);
            eventually("the connection ends", async || {
                sequel != Fault::Cut || network.open_connections() == 0
            })
            .await;
            // A service that retried would now get through.
            network.restore();
        };
        tokio::join!(service.post("/check", user("a")), meanwhile);
        wait_until_enforcing(&service).await;
        remaining(&service, user("a")).await < 10
    })
    .await;
    assert_eq!(remaining(&service, user("a")).await, 9);
}

#[tokio::test]
async fn checks_from_an_outage_are_not_charged_afterwards() {
    const LIMIT: u64 = 1_000_000;
    const IN_FLIGHT: u64 = 20;
    let mut redis = Redis::start().await;
    let service = enforcing_on(&redis.url(), SHORT_TIMEOUT, LIMIT).await;

    redis.freeze();
    join_all((0..IN_FLIGHT).map(|_| degraded(&service, user("a")))).await;
    for _ in 0..10 {
        assert_eq!(
            count(&batch(&service, vec![user("a"); 1000]).await, "degraded"),
            1000
        );
    }

    redis.thaw();
    wait_until_enforcing(&service).await;
    let late = LIMIT - remaining(&service, user("a")).await;
    assert!(late <= IN_FLIGHT, "{late} late charges");
}
