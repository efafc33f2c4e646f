//! Finding the tasks that a new one must wait for.

use simpler_abi::{
    Access, JOIN_RING, Queue, RINGS, Status, TaskForm, TaskId, TaskOptions, TensorDescriptor,
};

use super::{Orchestrator, OrchestratorHardware};
use crate::dispatch::Extras;
use crate::readiness::Header;
use crate::site::Site;
use crate::{Error, Request, Result, Rule};

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    /// Collects the producers of `task`, and records its uses for later tasks.
    #[inline]
    pub(super) fn find_producers(&mut self, task: TaskId, request: &Request<'_>) -> Result {
        self.producers.clear();
        self.held.clear();
        if !request.after().is_empty() {
            self.add_explicit(request)?;
        }
        for (index, (access, tensor)) in request.tensors().enumerate() {
            if tensor.is_read_only != 0 && matches!(access, Access::InOut | Access::OutputExisting)
            {
                let what = format_args!("the task declares a write to its tensor {index}");
                return Err(self.read_only(what, tensor, request.site()));
            } else if access != Access::Output {
                self.track(task, access, tensor, request.site())?;
            }
        }
        if let Some((element, _)) = request.predicate() {
            self.track(task, Access::Predicate, element, request.site())?;
        }
        if self.users.joins().len() != 0 {
            self.release_joins()?;
        }
        self.users.commit(task);
        Ok(())
    }

    /// Only these edges can overflow the pool. For any others, the orchestrator waits until few
    /// enough of their producers are unfinished.
    fn add_explicit(&mut self, request: &Request<'_>) -> Result {
        for &producer in request.after() {
            let ring = self.rings[..=self.last_ring].get((producer.to_bits() >> 32) as usize);
            if ring.is_none_or(|ring| producer.local() >= ring.head) {
                let message = format_args!("{producer} is not an earlier task of this run");
                return Err(Error::invalid_at(request.site(), message));
            }
        }
        self.producers.extend(request.after());
        let capacity = self.rings[self.current_ring()].sizes.dep_pool;
        if self.producers.len() as u64 > capacity {
            self.producers.sort_unstable();
            self.producers.dedup();
            let open = self
                .producers
                .iter()
                .filter(|&&it| self.is_open(it))
                .count() as u64;
            if open > capacity {
                return Err(self.too_small(Status::DepPoolOverflow, open, capacity));
            }
        }
        Ok(())
    }

    #[inline]
    fn track(
        &mut self,
        task: TaskId,
        access: Access,
        tensor: &TensorDescriptor,
        site: Site,
    ) -> Result {
        self.hold(task, tensor, site)?;
        if tensor.manual_dep != 0 || access == Access::NoDep {
            self.every_use.get_or_insert_default();
        }
        let rule = Rule::new(access, self.is_manual(), self.layout.run.loose_order != 0);
        let retired = &self.retired;
        let found = self.users.track(rule, tensor, |it| retired.includes(it))?;
        self.producers.extend(found.iter().map(|it| it.task));
        Ok(())
    }

    /// Makes a dummy of each new join. Only a graph that the host builds has any.
    #[cold]
    fn release_joins(&mut self) -> Result {
        let slots = self.slots();
        let header = Header {
            has_extras: true,
            ..Header::plain(TaskForm::DUMMY)
        };
        let options = TaskOptions {
            is_join: 1,
            ..TaskOptions::default()
        };
        self.mark_slow_tasks();
        for join in self.users.joins() {
            let ring = &mut self.rings[JOIN_RING];
            let pooled = join.members.len() - 1;
            if !ring.has_pool_entries(pooled) {
                let capacity = ring.sizes.dep_pool;
                return Err(self.held_back(Status::DepPoolOverflow, capacity + 1, capacity));
            }
            let extras = Extras {
                options,
                ..Extras::default()
            };
            slots.set_extras(join.task, &header, &extras);
            if slots.open(join.task, header, join.members, ring.pool_head) {
                (self.queues).push(self.hw.memory(), self.layout, Queue::SlowPath, join.task);
            }
            ring.pool_head += pooled as u64;
            ring.head += 1;
            self.size.joins += 1;
        }
        Ok(())
    }

    /// Leaves the distinct unfinished producers, newest last, and makes room for them in the pool.
    #[inline]
    pub(super) fn pool_producers(&mut self) -> Result {
        if self.producers.len() > 1 {
            self.producers.sort_unstable();
            self.producers.dedup();
        }
        let index = self.current_ring();
        let capacity = self.rings[index].sizes.dep_pool;
        self.wait_until(
            |this| {
                let rings = &this.rings;
                this.producers
                    .retain(|task| task.local() >= rings[task.ring() % RINGS].finished);
                rings[index].has_pool_entries(this.producers.len().saturating_sub(1))
            },
            |this| this.held_back(Status::DepPoolOverflow, capacity + 1, capacity),
        )
    }
}
