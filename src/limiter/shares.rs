//! Counters split by `shards`: a check asks one share, and falls through to the others.

use std::sync::atomic::Ordering::Relaxed;

use super::Limiter;
use super::applied::{Applied, Plan};
use crate::counter::{Reading, Status, Step, Transaction};
use crate::rule::MAX_SHARDS;

/// One share of `whole`. The shares add up to it.
pub fn part(whole: u64, share: u64, shares: u64) -> u64 {
    whole / shares + u64::from(share < whole % shares)
}

/// As evenly as what each share has used allows. The fullest takes what is left over.
fn split_refund(amount: u64, used: &[u64]) -> Vec<u64> {
    let mut emptiest_first: Vec<_> = (0..used.len()).collect();
    emptiest_first.sort_by_key(|share| used[*share]);
    let (mut parts, mut left) = (vec![0; used.len()], amount);
    for (share, to_go) in emptiest_first
        .into_iter()
        .zip((1..=used.len() as u64).rev())
    {
        parts[share] = match to_go {
            1 => left,
            _ => used[share].min(left / to_go),
        };
        left -= parts[share];
    }
    parts
}

/// Every share of a rule's counter; for a whole counter, just `None`.
pub fn all(rule: &Applied) -> impl Iterator<Item = Option<u8>> + use<> {
    let shares = rule.limit().map_or(0, |limit| limit.shards as u8);
    (0..shares).map(move |share| (shares > 1).then_some(share))
}

impl Limiter {
    /// In turn, so that the shares fill evenly.
    fn next_share(&self, shares: u64) -> u64 {
        self.next_share.fetch_add(1, Relaxed) % shares
    }

    pub(super) fn pick_shares(&self, plan: &mut Plan) {
        let mut turn = None;
        for rule in &mut plan.applied {
            if let Some(limit) = rule.limit().filter(|limit| limit.shards > 1) {
                let turn = turn.get_or_insert_with(|| self.next_share(u64::MAX));
                rule.share = Some((*turn % limit.shards) as u8);
            }
        }
    }

    /// Moves each rule whose share is full to its best one, and tries again while that helps.
    pub(super) async fn fall_through(&self, plan: &mut Plan<'_>, transaction: &mut Transaction) {
        for _ in 0..MAX_SHARDS {
            if !transaction.is_denied() {
                return;
            }
            for rule in plan
                .applied
                .iter_mut()
                .filter(|rule| rule.share.is_some() && !rule.is_shadow())
            {
                let Some((
                    step,
                    Ok(Reading {
                        status: Status::Full,
                        ..
                    }),
                )) = rule.outcome_in(transaction)
                else {
                    continue;
                };
                if let (Some(place), Some(_)) = (rule.step, step.room)
                    && let Some((share, moved, reading)) = self.best_share(rule).await
                {
                    rule.share = share;
                    transaction.steps[place as usize] = Step {
                        amount: step.amount,
                        ..moved
                    };
                    transaction.readings[place as usize] = Ok(reading);
                }
            }
            if transaction.is_denied() {
                return;
            }
            self.store.run(std::slice::from_mut(transaction)).await;
        }
    }

    /// Each share's part of an adjustment.
    pub(super) async fn split_adjustment(&self, rule: &Applied<'_>) -> Vec<u64> {
        let (amount, count) = (rule.cost.unsigned_abs(), all(rule).count() as u64);
        if count == 1 {
            return vec![amount];
        }
        if rule.cost > 0 {
            // What does not divide evenly goes to other shares each time.
            let first = self.next_share(count);
            let turns = (first..first + count).map(|turn| turn % count);
            return turns.map(|turn| part(amount, turn, count)).collect();
        }
        // A charge went to one share, so a refund spread over all would be lost on the empty ones.
        let mut used = vec![0; count as usize];
        for (share, step, reading) in self.peek_shares(rule).await {
            let gauge = rule.standing_after(share, &step, &reading, false).gauge;
            // A gauge takes its share to stand for all.
            used[usize::from(share.unwrap_or(0))] = gauge.map_or(0, |gauge| gauge.used / count);
        }
        split_refund(amount, &used)
    }

    /// One that has room, or else the one with the shortest wait.
    async fn best_share(&self, rule: &Applied<'_>) -> Option<(Option<u8>, Step, Reading)> {
        let read = self.peek_shares(rule).await.into_iter();
        read.min_by_key(|(share, step, reading)| {
            let standing = rule.standing_after(*share, step, reading, false);
            (
                standing.retry_after_ms,
                standing.gauge.map(|gauge| gauge.used),
            )
        })
    }

    /// Leaves out the shares that cannot be read.
    async fn peek_shares(&self, rule: &Applied<'_>) -> Vec<(Option<u8>, Step, Reading)> {
        let peeks = all(rule).map(|share| Transaction::of(rule.to_step(share).map(Step::peeking)));
        let mut peeks: Vec<_> = peeks.collect();
        self.store.run(&mut peeks).await;
        let read = all(rule).zip(&peeks).filter_map(|(share, peek)| {
            Some((share, *peek.steps.first()?, peek.readings.first()?.ok()?))
        });
        read.collect()
    }
}
