//! A desired state as its difference from the one before, so that one change does not resend every order.

use crate::{Desired, Order};

impl Desired {
    fn orders(&self) -> impl Iterator<Item = &Order> {
        self.deployments.iter().chain(&self.removals)
    }

    fn mentions(&self, name: &str) -> bool {
        self.orders().any(|order| order.name == name)
    }

    /// Leaves out the orders that are as in `earlier`, whose ETag is `etag`.
    pub fn difference(mut self, earlier: &Self, etag: String) -> Self {
        let names = earlier.orders().map(|order| &order.name);
        self.forgotten = names.filter(|name| !self.mentions(name)).cloned().collect();
        self.deployments.retain(|order| !earlier.deployments.contains(order));
        self.removals.retain(|order| !earlier.removals.contains(order));
        Self { since: etag, ..self }
    }

    /// The whole, from a difference and the state that it is from.
    pub(crate) fn onto(mut self, earlier: &Self) -> Self {
        let [deployments, removals] = [&earlier.deployments, &earlier.removals].map(|orders| {
            let stays = |order: &&Order| !self.mentions(&order.name) && !self.forgotten.contains(&order.name);
            orders.iter().filter(stays).cloned().collect::<Vec<_>>()
        });
        for (orders, unchanged) in [(&mut self.deployments, deployments), (&mut self.removals, removals)] {
            orders.extend(unchanged);
            orders.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Self { since: String::new(), forgotten: Vec::new(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of three deployments is absent, at one of two generations, or being removed.
    fn state(number: usize) -> Desired {
        let mut desired = Desired::default();
        for (name, kind) in [("a", number % 4), ("b", number / 4 % 4), ("c", number / 16)] {
            let order = Order { generation: kind.min(2) as i64, ..Order::for_orphan(name, "uid") };
            match kind {
                0 => {}
                3 => desired.removals.push(order),
                _ => desired.deployments.push(order),
            }
        }
        desired
    }

    #[test]
    fn any_state_comes_back_whole_from_its_difference_to_any_other() {
        for (earlier, later) in (0..64 * 64).map(|pair| (state(pair / 64), state(pair % 64))) {
            let difference = later.clone().difference(&earlier, "tag".into());
            assert_eq!(difference.orders().count() + difference.forgotten.len() == 0, earlier == later);
            assert_eq!(difference.onto(&earlier), later);
        }
    }
}
