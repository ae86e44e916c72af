//! Reads the archive as a user would by hand, without Forebay's own reader.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
};

use crate::Stores;

impl Stores {
    /// Returns each archived body by its request's id.
    ///
    /// All copies of a body must be equal, except for trailing white space, which is how the tests
    /// make a redelivery differ.
    pub async fn archived(&self) -> BTreeMap<String, Vec<u8>> {
        let mut bodies = BTreeMap::new();
        let mut add = |name: &str, body: Vec<u8>| {
            let earlier = bodies.insert(name.split('.').next().unwrap().to_owned(), body.clone());
            assert!(
                earlier.is_none_or(|it| it.trim_ascii_end() == body.trim_ascii_end()),
                "{name}"
            );
        };
        for key in self.keys("archive/").await.into_iter().filter(|key| !key.contains(".removed-"))
        {
            let object = self.object(&key).await;
            if !key.ends_with(".zip") {
                add(key.rsplit('/').next().unwrap(), object);
                continue;
            }
            let mut zip = zip::ZipArchive::new(Cursor::new(object)).unwrap();
            for index in 0..zip.len() {
                let mut entry = zip.by_index(index).unwrap();
                let mut body = Vec::new();
                entry.read_to_end(&mut body).unwrap();
                let name = entry.name().unwrap();
                if !name.ends_with(".manifest") {
                    add(&name, body);
                }
            }
        }
        bodies
    }
}
