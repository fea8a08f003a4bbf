//! How many requests may be in flight: half as many after a 429, then slowly more.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

const FIRST_SIZE: usize = 16;
const SUCCESSES_PER_STEP: usize = 16;

pub struct Window {
    free: Semaphore,
    largest: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    size: usize,
    /// Slots in use that the window no longer has.
    excess: usize,
    successes: usize,
    halvings: u64,
}

pub struct Slot<'a> {
    window: &'a Window,
    halvings_before: u64,
}

impl Window {
    pub fn new(largest: usize) -> Self {
        let size = largest.min(FIRST_SIZE);
        Self {
            free: Semaphore::new(size),
            largest,
            state: Mutex::new(State {
                size,
                ..State::default()
            }),
        }
    }

    pub fn largest(&self) -> usize {
        self.largest
    }

    pub async fn enter(&self) -> Slot<'_> {
        // The semaphore is never closed.
        if let Ok(permit) = self.free.acquire().await {
            permit.forget();
        }
        Slot {
            window: self,
            halvings_before: self.state().halvings,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn free_one(&self, state: &mut State) {
        match state.excess {
            0 => self.free.add_permits(1),
            _ => state.excess -= 1,
        }
    }
}

impl Slot<'_> {
    pub fn succeeded(&self) {
        let mut state = self.window.state();
        state.successes += 1;
        if state.successes >= SUCCESSES_PER_STEP && state.size < self.window.largest {
            (state.size, state.successes) = (state.size + 1, 0);
            self.window.free_one(&mut state);
        }
    }

    /// Returns whether the window was already as small as it gets.
    pub fn met_overload(&self) -> bool {
        let mut state = self.window.state();
        // Requests that were in flight together tell of one overload.
        if state.halvings != self.halvings_before {
            return false;
        }
        let cut = state.size / 2;
        state.size -= cut;
        state.excess += cut - self.window.free.forget_permits(cut);
        (state.halvings, state.successes) = (state.halvings + 1, 0);
        cut == 0
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.window.free_one(&mut self.window.state());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn fill(window: &Window) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| window.enter().now_or_never()).collect()
    }

    #[test]
    fn one_overload_halves_it_once_and_successes_widen_it() {
        let window = Window::new(20);
        fill(&window).iter().for_each(|it| _ = it.met_overload());
        assert_eq!(fill(&window).len(), 8);
        let at_floor = [(); 4].map(|()| fill(&window)[0].met_overload());
        assert_eq!(at_floor, [false, false, false, true]);
        (0..1000).for_each(|_| fill(&window)[0].succeeded());
        assert_eq!(fill(&window).len(), 20);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_slot_is_lost_or_gained(steps in prop::collection::vec(0..40u8, 0..400)) {
            let window = Window::new(24);
            let mut slots = Vec::new();
            for step in steps {
                slots.extend(fill(&window));
                let slot = slots.swap_remove(usize::from(step) % slots.len());
                match step {
                    0 => _ = slot.met_overload(),
                    1..5 => {}
                    _ => slot.succeeded(),
                }
            }
            drop(slots);
            let size = window.state().size;
            prop_assert!((1..=24).contains(&size));
            prop_assert_eq!(fill(&window).len(), size);
        }
    }
}
