//! Puts the files that a job ships into a container's folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path};
use std::sync::Arc;

use creel_api::ShippedFile;
use creel_storage::{Address, Identity};
use creel_yarn::messages::{LocalResource, LocalResourceType, StringLocalResourceMap, Url};

use super::{Failure, Launcher, make_for};
use crate::account::acting_as;
use crate::supervisor::protocol::{Spawn, Terms};

fn as_resource(
    ShippedFile { address, name, unpack }: ShippedFile,
) -> Result<StringLocalResourceMap, Failure> {
    let Address { scheme, authority, path } = address.parse().map_err(Failure::of_request)?;
    let kind = if unpack { LocalResourceType::Archive } else { LocalResourceType::File };
    let url =
        Url { scheme: Some(scheme), host: Some(authority), file: Some(path), ..Url::default() };
    let resource =
        LocalResource { url: Some(url), kind: Some(kind.into()), ..LocalResource::default() };
    Ok(StringLocalResourceMap { key: Some(name), value: Some(resource) })
}

impl Launcher {
    /// A native copy that runs in its own folder, among `files`.
    pub async fn native_with(
        self: Arc<Self>,
        files: Vec<ShippedFile>,
        terms: Terms,
        arguments: Vec<String>,
        given: BTreeMap<String, String>,
    ) -> Result<Spawn, Failure> {
        let spawn = self.native(terms, arguments, given.clone(), None)?;
        let cache = self.folder.job(spawn.terms.id().job).join("cache");
        make_for(&spawn.terms, &cache)?;
        let account = spawn.terms.account.clone();
        let fetch = move || {
            let reader = Identity { user: &spawn.terms.grant.user, environment: &given };
            for file in files {
                self.link(&as_resource(file)?, &reader, &spawn.directory, &cache)?;
            }
            Ok(spawn)
        };
        acting_as(account.as_ref(), fetch).await?
    }

    pub(super) fn link(
        &self,
        resource: &StringLocalResourceMap,
        reader: &Identity,
        own: &Path,
        cache: &Path,
    ) -> Result<(), Failure> {
        let name = Path::new(resource.key());
        let refused = |why| {
            Failure::of_request(format!("the shipped file {name:?} {why}; give it another name"))
        };
        let stays_inside =
            name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        // An earlier link could lead anywhere.
        let passes_link = name.ancestors().skip(1).any(|folder| own.join(folder).is_symlink());
        if !stays_inside || passes_link {
            return Err(refused("would lie outside the container's folder"));
        }
        let fetched =
            self.cache.fetch(&resource.value.clone().unwrap_or_default(), reader, cache)?;
        let link = own.join(name);
        let made =
            link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(fetched, &link));
        made.map_err(|_| refused("clashes with another file in the container's folder"))
    }
}
