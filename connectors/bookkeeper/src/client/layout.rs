//! Where a cluster keeps its ledgers in ZooKeeper.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Flat,
    Hierarchical,
    LongHierarchical,
}

impl Layout {
    /// Reads the `LAYOUT` znode: its own version on one line, and `FACTORY:VERSION` on the next.
    pub fn parse(znode: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(znode);
        let factory = text.lines().nth(1).unwrap_or_default();
        match factory.strip_prefix("org.apache.bookkeeper.meta.") {
            Some("FlatLedgerManagerFactory:1") => Ok(Self::Flat),
            Some("HierarchicalLedgerManagerFactory:1") => Ok(Self::Hierarchical),
            Some("LongHierarchicalLedgerManagerFactory:1") => Ok(Self::LongHierarchical),
            _ => Err(format!(
                "the layout {:?} is not flat, hierarchical or long hierarchical",
                ml_pulsar_sdk::shorten(factory)
            )),
        }
    }

    /// The ledger's znode, below the cluster's root.
    pub fn path(self, ledger: i64) -> String {
        let (digits, folders): (_, &[usize]) = match self {
            Self::Flat => (format!("{ledger:010}"), &[]),
            Self::Hierarchical if ledger < i32::MAX.into() => (format!("{ledger:010}"), &[2, 4]),
            _ => (format!("{ledger:019}"), &[3, 4, 4, 4]),
        };
        let (mut path, mut rest) = (String::new(), digits.as_str());
        for &width in folders {
            path = format!("{path}{}/", &rest[..width]);
            rest = &rest[width..];
        }
        format!("{path}L{rest}")
    }
}
