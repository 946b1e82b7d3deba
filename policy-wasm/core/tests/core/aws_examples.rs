//! What AWS's documentation says of its quotas, replayed on the built-in buckets.

use rampmeter_core::{Bucket, Decision, MILLISECOND, Nanos, Quota, SECOND};
use rampmeter_quota::{Pool, SsmThroughput};

struct Account(Pool, Vec<Bucket>);

impl Account {
    fn new(throughput: SsmThroughput) -> Self {
        let pool = Pool::built_in(throughput);
        let buckets =
            pool.buckets.iter().map(|it| Bucket::full(Quota::new(it.limit).unwrap())).collect();
        Self(pool, buckets)
    }

    /// How many of `count` calls succeed.
    fn call(&mut self, now: Nanos, action: &str, count: u32) -> u32 {
        let bucket = &mut self.1[self.0.covering(action).next().unwrap()];
        (0..count).filter(|_| bucket.take(now, 1) == Decision::Granted).count() as u32
    }
}

#[test]
fn the_three_ssm_reads_share_forty_calls_and_describe_fits_beside_them() {
    let mut account = Account::new(SsmThroughput::Standard);
    assert_eq!(account.call(0, "ssm:GetParameter", 25), 25);
    assert_eq!(account.call(0, "ssm:GetParameters", 10), 10);
    assert_eq!(account.call(0, "ssm:GetParametersByPath", 6), 5);
    assert_eq!(account.call(0, "ssm:DescribeParameters", 4), 3);
}

#[test]
fn every_built_in_action_has_its_published_rate() {
    let rates = [
        ("ssm:GetParameter", 40, 10_000),
        ("ssm:GetParameters", 40, 1_000),
        ("ssm:GetParametersByPath", 40, 100),
        ("ssm:DeleteParameter", 3, 5),
        ("ssm:DeleteParameters", 3, 5),
        ("ssm:DescribeParameters", 3, 10),
        ("ssm:GetParameterHistory", 3, 10),
        ("ssm:LabelParameterVersion", 3, 10),
        ("ssm:UnlabelParameterVersion", 3, 10),
        ("ssm:PutParameter", 3, 10),
        ("secretsmanager:GetSecretValue", 10_000, 10_000),
        ("secretsmanager:BatchGetSecretValue", 100, 100),
    ];
    for (action, standard, higher) in rates {
        for (throughput, rate) in
            [(SsmThroughput::Standard, standard), (SsmThroughput::Higher, higher)]
        {
            let mut account = Account::new(throughput);
            for now in [0, SECOND + MILLISECOND / 100] {
                assert_eq!(account.call(now, action, rate + 5), rate, "{action}, {throughput:?}");
            }
        }
    }
}

#[test]
fn rds_gives_300_at_once_and_then_12_a_second() {
    let mut account = Account::new(SsmThroughput::Standard);
    assert_eq!(account.call(0, "rds:DescribeDBClusters", 200), 200);
    assert_eq!(account.call(0, "rds:DescribeDBInstances", 200), 100);
    assert_eq!(account.call(SECOND / 2 + MILLISECOND, "rds:DescribeDBClusters", 99), 6);
    assert_eq!(account.call(SECOND + MILLISECOND, "rds:DescribeDBClusters", 99), 6);
}

#[test]
fn an_emptied_rds_bucket_is_full_after_25_seconds_and_loses_the_rest() {
    for (after, tokens) in [(24 * SECOND, 288), (25 * SECOND, 300), (3_600 * SECOND, 300)] {
        let mut account = Account::new(SsmThroughput::Standard);
        account.call(0, "rds:DescribeDBClusters", 300);
        assert_eq!(account.call(after + MILLISECOND, "rds:DescribeDBClusters", 400), tokens);
    }
}
