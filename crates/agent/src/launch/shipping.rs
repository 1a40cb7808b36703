//! Puts the files that a job ships into a container's folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use creel_api::ShippedFile;
use creel_api::image::Image;
use creel_storage::{Address, Identity, JobIdentity};
use creel_yarn::messages::{LocalResource, LocalResourceType, StringLocalResourceMap, Url};

use super::runtime::{Belongings, Runtime};
use super::{Failure, Launcher};
use crate::account::{acting_as, blocking_as};
use crate::supervisor::protocol::{Spawn, Terms};

pub(super) fn as_resource(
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
    /// A native copy that runs in its own folder, among `files`, and perhaps in an image.
    pub async fn native_with(
        self: Arc<Self>,
        files: Vec<ShippedFile>,
        terms: Terms,
        arguments: Vec<String>,
        mut given: BTreeMap<String, String>,
    ) -> Result<Spawn, Failure> {
        let fetch = move || {
            let runtime = Runtime::choose(self.images.as_ref(), Image::take_from(&mut given))?;
            let spawn = self.native_for(&runtime, terms, arguments, given.clone(), None)?;
            let files = files.into_iter().map(as_resource).collect::<Result<Vec<_>, _>>()?;
            let user = spawn.terms.grant.user.clone();
            let reader = JobIdentity::new(Identity { user: &user, environment: &given }, &[]);
            let files = self.ship(&files, &spawn.terms, &reader, &spawn.directory)?;
            runtime.wrap(spawn, Belongings { files, ..Belongings::default() }, &reader, &self.cache)
        };
        acting_as(None, fetch).await?
    }

    /// Fetches the files and links to them from `own`. It blocks, and needs the agent's own rights.
    pub(super) fn ship(
        &self,
        files: &[StringLocalResourceMap],
        terms: &Terms,
        reader: &JobIdentity,
        own: &Path,
    ) -> Result<Vec<PathBuf>, Failure> {
        let fetch = |file: &StringLocalResourceMap| {
            self.cache.fetch(&file.value.clone().unwrap_or_default(), terms, reader)
        };
        let fetched = files.iter().map(fetch).collect::<Result<Vec<_>, _>>()?;
        blocking_as(terms.account.as_ref(), || {
            files.iter().zip(&fetched).try_for_each(|(file, fetched)| match Path::new(file.key()) {
                // As MapReduce ships `-libjars`: each of a folder's files goes by its own name.
                name if name.ends_with("*") => {
                    fs::read_dir(fetched).map_err(Failure::of_request)?.try_for_each(|entry| {
                        let entry = entry?;
                        link(own, entry.file_name().as_ref(), &entry.path())
                    })
                }
                name => link(own, name, fetched),
            })
        })??;
        Ok(fetched)
    }
}

fn link(own: &Path, name: &Path, fetched: &Path) -> Result<(), Failure> {
    let refused =
        |why| Failure::of_request(format!("the shipped file {name:?} {why}; give it another name"));
    let stays_inside =
        name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    // An earlier link could lead anywhere.
    let passes_link = name.ancestors().skip(1).any(|folder| own.join(folder).is_symlink());
    if !stays_inside || passes_link {
        return Err(refused("would lie outside the container's folder"));
    }
    let link = own.join(name);
    let made =
        link.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(fetched, &link));
    made.map_err(|_| refused("clashes with another file in the container's folder"))
}
