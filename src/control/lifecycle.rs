//! Creates, updates and deletes connectors. Each operation gives notices for its user.

use super::catalog::{Catalog, Document, Entry, Phase, Slot};
use super::held::Held;
use super::{Error, Host, janitor};
use crate::definition::{Definition, Invalid, Kind, Name};
use crate::runtime::{Job, Offsets, Plugin, vet_guarantee};

impl Host {
    pub async fn create(&self, definition: Definition) -> Result<Vec<String>, Error> {
        let (kind, name) = (definition.kind(), definition.name());
        let plugin = self.shared.builder.build(&definition).await?;
        let unchecked = vet_guarantee(&plugin, definition.guarantee()).await?;
        self.shared.topics.check_home(name).await?;
        let entry = Entry::new(kind, definition.job()?.instances());
        let document = Document::of(&definition)?;
        let reserve = |draft: &mut Catalog| {
            let name = name.clone();
            match draft.entries.get(&name) {
                Some(other) if other.is_live() => return Err(Error::AlreadyExists { kind, name }),
                // A rival's create may yet fail, and a delete will end.
                Some(_) => return Err(Error::Busy { kind, name }),
                None => {}
            }
            draft.entries.insert(name.clone(), entry.clone());
            draft.definitions.insert(name, document.clone());
            Ok(())
        };
        let held = Held::take(&self.shared, kind, name, reserve).await?;
        match self.provision(&held, &definition, &plugin).await {
            Ok(mut notices) => {
                notices.extend(unchecked);
                let go_live = |entry: &mut Entry| entry.phase = Phase::Live;
                held.finish(go_live, |_| {}).await?;
                Ok(notices)
            }
            Err(refusal @ Error::Invalid(_)) => {
                // Should this fail too, a janitor takes it up.
                _ = janitor::remove(&self.shared, &held).await;
                Err(refusal)
            }
            Err(error) => Err(error),
        }
    }

    async fn provision(
        &self,
        held: &Held,
        definition: &Definition,
        plugin: &Plugin,
    ) -> Result<Vec<String>, Error> {
        let incarnation = held.entry()?.incarnation;
        let deployment = self
            .shared
            .topics
            .deployment(incarnation, definition.job()?);
        // One that is there already may be a Java sink's, and must outlast a failed create.
        if definition.kind() == Kind::Sink
            && let Offsets::Sink { partitions, .. } = held.during(deployment.offsets()).await?
            && partitions.is_empty()
        {
            held.edit(|entry| entry.phase = Phase::Subscribing).await?;
        }
        held.during(deployment.provision(plugin)).await
    }

    /// Each instance finishes what it holds under the old definition, then starts with the new one.
    pub async fn update(
        &self,
        kind: Kind,
        name: &Name,
        change: impl FnOnce(&Definition) -> Result<Definition, Invalid> + Send,
    ) -> Result<Vec<String>, Error> {
        let shared = &self.shared;
        let held = Held::take_live(shared, kind, name).await?;
        let Entry {
            incarnation, slots, ..
        } = held.entry()?;
        let current = shared.store.peek().definition(name)?;
        let definition = change(&current)?;
        let plugin = shared.builder.build(&definition).await?;
        let unchecked = held
            .during(vet_guarantee(&plugin, definition.guarantee()))
            .await?;
        let (job, document) = (definition.job()?, Document::of(&definition)?);
        let (before, after) = (slots.len() as u32, job.instances());

        // Revising drops the journals beyond a job's instances, which the old definition needs for
        // as long as it stands.
        let widest = Job {
            parallelism: job.parallelism.max(before),
            ..job.clone()
        };
        let widest = shared.topics.deployment(incarnation, widest);
        let mut notices = held.during(widest.revise()).await?;
        notices.extend(unchecked);
        let deployment = shared.topics.deployment(incarnation, job);
        if after != before {
            held.pause().await?;
            held.during(deployment.rescale(before)).await?;
        }
        let restart = |entry: &mut Entry| {
            entry.resize(after);
            entry.slots.iter_mut().for_each(Slot::recall);
        };
        let store =
            |draft: &mut Catalog| _ = draft.definitions.insert(name.clone(), document.clone());
        if after < before {
            held.transact(restart, store).await?;
            if let Err(error) = held.during(deployment.revise()).await {
                notices.push(format!(
                    "unused journals stay until the next update: {error}"
                ));
            }
        } else {
            held.finish(restart, store).await?;
        }
        drop(held);
        self.settle(name).await;
        Ok(notices)
    }

    pub async fn delete(&self, kind: Kind, name: &Name) -> Result<Vec<String>, Error> {
        let condemn = |draft: &mut Catalog| {
            draft.find_mut(kind, name)?.phase = Phase::Deleted;
            draft.definition(name).map(drop)
        };
        let held = Held::take(&self.shared, kind, name, condemn).await?;
        let removed = janitor::remove(&self.shared, &held).await;
        Ok(removed.unwrap_or_else(|error| {
            vec![format!(
                "The {kind} is deleted, and the hosts will go on trying to remove its state: {error}"
            )]
        }))
    }
}
