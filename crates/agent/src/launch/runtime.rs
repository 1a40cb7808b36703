//! What runs a container's command: the host itself, or a sandbox with an image.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use creel_api::ShippedFile;
use creel_api::image::Image;
use creel_storage::JobIdentity;

use super::environment::Inherited;
use super::shipping::as_resource;
use super::{Cache, Failure};
use crate::images::{Bind, Images, Needs};
use crate::supervisor::protocol::{Role, Spawn, Terms};

pub enum Runtime<'a> {
    Host,
    Image(&'a Images, Image),
}

/// What the node has made for a container, besides its own folder.
#[derive(Default)]
pub struct Belongings {
    pub folders: Vec<PathBuf>,
    /// As the cache gives them.
    pub files: Vec<PathBuf>,
}

impl<'a> Runtime<'a> {
    /// On the host it would run with other libraries and see other files than its user meant.
    pub fn choose(
        images: Option<&'a Images>,
        wanted: Result<Option<Image>, String>,
    ) -> Result<Self, Failure> {
        match (wanted.map_err(Failure::of_request)?, images) {
            (None, _) => Ok(Self::Host),
            (Some(image), Some(images)) => Ok(Self::Image(images, image)),
            (Some(image), None) => Err(Failure::of_request(format!(
                "it asks for the image {}, and this node runs no images; install runc on it and \
                 restart its agent, without --no-images",
                image.reference
            ))),
        }
    }

    /// The variables that the node passes on. Its paths would mean nothing in an image.
    pub fn inherit(&self, inherited: &Inherited, terms: &Terms) -> BTreeMap<String, String> {
        let is_yarn = terms.role != Role::Native;
        let for_yarn = is_yarn.then(|| inherited.for_yarn.clone()).into_iter().flatten();
        match self {
            Self::Host => inherited.basics(terms).into_iter().chain(for_yarn).collect(),
            Self::Image(..) => {
                for_yarn.filter(|(name, _)| name == super::environment::ARENAS).collect()
            }
        }
    }

    /// It blocks, and needs the agent's own rights.
    pub fn wrap(
        self,
        spawn: Spawn,
        belongings: Belongings,
        reader: &JobIdentity,
        cache: &Cache,
    ) -> Result<Spawn, Failure> {
        let Self::Image(images, image) = self else { return Ok(spawn) };
        let logins = match &image.logins {
            Some(address) => {
                let file =
                    ShippedFile { address: address.clone(), name: String::new(), unpack: false };
                cache.fetch(&as_resource(file)?.value.unwrap_or_default(), &spawn.terms, reader)?
            }
            None => usual_logins(&spawn, reader),
        };
        let folders = [spawn.directory.clone()].into_iter().chain(belongings.folders);
        // A file's own name could be made a link by its user. Its folder in the cache could not.
        let files = belongings.files.iter().filter_map(|file| file.parent());
        let own =
            folders.map(|it| Bind::same(it, true)).chain(files.map(|it| Bind::same(it, false)));
        images.wrap(
            spawn,
            &image,
            Needs { own: own.collect(), logins, environment: reader.environment },
            cache,
        )
    }
}

/// A relative `DOCKER_CONFIG` is among the container's shipped files.
fn usual_logins(spawn: &Spawn, reader: &JobIdentity) -> PathBuf {
    let home = spawn.terms.account.as_ref().map(|it| it.home.clone()).or_else(std::env::home_dir);
    let usual = || home.unwrap_or_default().join(".docker");
    let named = reader.environment.get("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    named.map_or_else(usual, |folder| spawn.directory.join(Path::new(folder))).join("config.json")
}
