//! `ban_for`.

use serde_json::{Value, json};

use crate::fixture::*;

fn banning(limit: u64, window: &str, ban: &str) -> Value {
    per_user("strict", limit, window).with(json!({"ban_for": ban}))
}

#[tokio::test]
async fn a_ban_outlasts_the_window_and_retries_do_not_extend_it() {
    for app in both_stores().await {
        app.add_rule(banning(3, "2s", "10s")).await;
        app.check(costing(3)).await.expect(200);
        app.check(alice())
            .await
            .has(json!({"reason": "limit", "retry_after_ms": 10_000}));
        for ms in (500..10_000).step_by(500) {
            let reply = app.at(ms).check(alice()).await.expect(429);
            reply.has(json!({"reason": "banned", "remaining": 0, "retry_after_ms": 10_000 - ms}));
        }
        app.check(user("bob")).await.expect(200);
        app.at(10_000)
            .check(alice())
            .await
            .expect(200)
            .has(json!({"remaining": 2}));
    }
}

#[tokio::test]
async fn a_ban_works_with_every_algorithm() {
    for app in both_stores().await {
        for algorithm in ALGORITHMS {
            let rule = banning(1, "1m", "1h").with(json!({"algorithm": algorithm}));
            let path = app.add_rule(rule).await;
            assert_eq!(app.passes(2, alice()).await, 1);
            app.clock.advance(10 * MINUTE);
            assert_eq!(
                app.assert_true_wait(alice()).await,
                50 * MINUTE,
                "{algorithm}"
            );
            app.delete(&path).await.expect(200);
        }
    }
}

#[tokio::test]
async fn the_wait_is_the_counters_when_that_is_longer_than_the_ban() {
    for app in both_stores().await {
        app.add_rule(banning(1, "1h", "1m")).await;
        app.check(alice()).await.expect(200);
        app.check(alice())
            .await
            .has(json!({"retry_after_ms": HOUR}));
        let banned = app.at(SECOND).check(alice()).await;
        banned.has(json!({"reason": "banned", "retry_after_ms": HOUR - SECOND}));
        app.at(HOUR).check(alice()).await.expect(200);
    }
}

#[tokio::test]
async fn only_a_real_denial_by_the_rule_itself_starts_a_ban() {
    for app in both_stores().await {
        app.add_rule(banning(2, "1m", "1d")).await;
        app.add_rule(per_user("closed", 0, "1m").with(json!({"match": {"paths": "/no"}})))
            .await;
        app.check(alice().with(json!({"url": "/no"})))
            .await
            .expect(429);
        app.check(costing(3))
            .await
            .has(json!({"reason": "cost_exceeds_limit"}));
        app.check(costing(2)).await.expect(200);
        app.check(alice().with(json!({"peek": true})))
            .await
            .expect(429);
        app.post("/explain", alice())
            .await
            .has(json!({"decision": {"allowed": false}}));
        app.post("/adjust", costing(1)).await.expect(200);
        app.at(2 * MINUTE).check(alice()).await.expect(200);
    }
}

#[tokio::test]
async fn a_peek_does_not_keep_the_next_denial_from_banning() {
    for app in both_stores().await {
        app.add_rule(banning(1, "1m", "1d")).await;
        app.check(alice()).await.expect(200);
        app.check(alice().with(json!({"peek": true})))
            .await
            .expect(429);
        app.check(alice()).await.expect(429);
        app.at(HOUR)
            .check(alice())
            .await
            .has(json!({"reason": "banned"}));
    }
}

#[tokio::test]
async fn a_shadow_rule_leaves_no_ban_behind() {
    for app in both_stores().await {
        let path = app
            .add_rule(banning(1, "1m", "1d").with(json!({"mode": "shadow"})))
            .await;
        assert_eq!(app.passes(3, alice()).await, 3);
        app.put(&path, banning(1, "1m", "1d")).await.expect(200);
        app.at(2 * MINUTE).check(alice()).await.expect(200);
    }
}

#[tokio::test]
async fn a_banned_subject_spends_nothing_elsewhere() {
    for app in both_stores().await {
        app.add_rule(banning(1, "1m", "1h")).await;
        app.add_rule(per_user("shared", 9, "1d").with(json!({"subject": "global"})))
            .await;
        assert_eq!(app.passes(2, alice()).await, 1);
        assert_eq!(app.at(5 * MINUTE).passes(5, alice()).await, 0);
        app.check(json!({})).await.has(json!({"remaining": 7}));
    }
}
