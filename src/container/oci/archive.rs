//! Images in a tar archive: what `docker save` writes and `docker load` reads, and OCI's image layout.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::packed::{self, Compression, Descriptor, Packed, PackedLayer};
use crate::formats::archive::tar_header;
use crate::host::payload::Payload;
use crate::model::{Hasher, Platform, Reference, Sha256, limits};

type Archive<'a> = tar::Builder<&'a mut dyn Write>;

fn add(archive: &mut Archive, name: &str, size: u64, bytes: impl Read) -> io::Result<()> {
    archive.append_data(&mut tar_header(size, 0o644), name, BufReader::with_capacity(512 << 10, bytes))
}

fn add_bytes(archive: &mut Archive, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    add(archive, name, bytes.as_ref().len() as u64, bytes.as_ref())
}

/// Writes `docker save`'s format. A layer without a file is left empty, which Docker's classic store and Podman take
/// for one that they have. Layers stay packed, except zstd, which Docker 20.10 cannot read.
pub fn write_docker_archive(
    out: &mut dyn Write,
    name: &Reference,
    config: &[u8],
    layers: &[Option<Payload>],
    scratch: &Path,
) -> io::Result<()> {
    let (mut archive, names) = (tar::Builder::new(out), (0..layers.len()).map(|index| format!("{index}.tar")));
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": names.clone().collect::<Vec<_>>()}]);
    add_bytes(&mut archive, "manifest.json", manifest.to_string())?;
    add_bytes(&mut archive, "config.json", config)?;
    for (name, layer) in names.zip(layers) {
        match layer {
            None => add_bytes(&mut archive, &name, "")?,
            Some(file) if Compression::of_file(file)? == Compression::Zstd => {
                let mut plain = tempfile::tempfile_in(scratch)?;
                let size =
                    io::copy(&mut limits::capped(zstd::Decoder::new(file.open()?)?, limits::LAYER_BYTES), &mut plain)?;
                plain.rewind()?;
                add(&mut archive, &name, size, plain)?;
            }
            Some(file) => add(&mut archive, &name, file.size, file.open()?)?,
        }
    }
    archive.finish()
}

/// Writes OCI's image layout, with the list that Docker's classic store reads too. Each file goes in once.
pub fn write_oci_archive(out: &mut dyn Write, images: &[(Reference, Packed)]) -> io::Result<()> {
    let (mut archive, mut written) = (tar::Builder::new(out), HashSet::new());
    let (place, mut index, mut listed) = (|hash: &Sha256| format!("blobs/sha256/{hash}"), Vec::new(), Vec::new());
    for (name, image) in images {
        let mut entry = packed::describe(packed::MANIFEST, &image.manifest());
        entry["platform"] = json!({"os": "linux", "architecture": image.platform.arch()});
        let whole = format!("{}/{}:{}", name.registry(), name.repository(), name.tag());
        entry["annotations"] = json!({"io.containerd.image.name": whole, "org.opencontainers.image.ref.name": whole});
        index.push(entry);
        let layers: Vec<_> = image.layers.iter().map(|layer| place(&layer.descriptor.sha256)).collect();
        let tag = format!("{}:{}", name.name(), name.tag());
        listed.push(json!({"Config": place(&Sha256::of(&image.config)), "RepoTags": [tag], "Layers": layers}));
    }
    add_bytes(&mut archive, "oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    add_bytes(
        &mut archive,
        "index.json",
        json!({"schemaVersion": 2, "mediaType": packed::INDEX, "manifests": index}).to_string(),
    )?;
    add_bytes(&mut archive, "manifest.json", json!(listed).to_string())?;
    // Apptainer makes no folder that the archive does not list.
    for folder in ["blobs/", "blobs/sha256/"] {
        let mut header = tar_header(0, 0o755);
        header.set_entry_type(tar::EntryType::Directory);
        archive.append_data(&mut header, folder, io::empty())?;
    }
    for (_, image) in images {
        for document in [&image.manifest(), &image.config] {
            if written.insert(Sha256::of(document)) {
                add_bytes(&mut archive, &place(&Sha256::of(document)), document)?;
            }
        }
        for PackedLayer { descriptor, file } in &image.layers {
            if let Some(file) = file.as_ref().filter(|_| written.insert(descriptor.sha256.clone())) {
                add(&mut archive, &place(&descriptor.sha256), descriptor.size, file.open()?)?;
            }
        }
    }
    archive.finish()
}

/// Reads what `docker save` writes of one image. Its files go into `folder`, under their hashes.
pub fn read_saved(saved: impl Read, platform: Platform, folder: &Path) -> Result<Packed> {
    let (mut files, mut links) = (HashMap::new(), HashMap::new());
    for entry in tar::Archive::new(saved).entries()? {
        let mut entry = entry?;
        let name = crate::formats::archive::clean_path(&String::from_utf8_lossy(&entry.path_bytes()));
        if let Some(target) = entry.link_name_bytes() {
            links.insert(
                name.clone(),
                crate::formats::archive::clean_path(&format!("{name}/../{}", String::from_utf8_lossy(&target))),
            );
        } else if entry.header().entry_type().is_file() {
            let (mut file, mut hasher, mut buffer) =
                (tempfile::NamedTempFile::new_in(folder)?, Hasher::default(), vec![0; 256 << 10]);
            while let length @ 1.. = entry.read(&mut buffer)? {
                hasher.update(&buffer[..length]);
                file.write_all(&buffer[..length])?;
            }
            let (sha256, compression) = (hasher.finish(), Compression::of_file(&Payload::of_path(file.path())?)?);
            file.persist(folder.join(&*sha256))?;
            files.insert(name, Descriptor { sha256, size: entry.size(), compression });
        }
    }
    let layer = |name: &Value| {
        let found = name.as_str().and_then(|name| files.get(links.get(name).map_or(name, String::as_str)));
        let descriptor = found.with_context(|| format!("the image that the engine has saved lacks {name}"))?.clone();
        anyhow::Ok(PackedLayer { file: Some(Payload::of_path(&folder.join(&*descriptor.sha256))?), descriptor })
    };
    let document = |name: &Value| {
        let path = folder.join(&*layer(name)?.descriptor.sha256);
        anyhow::Ok(limits::read_all(fs_err::File::open(path)?, limits::METADATA_BYTES)?)
    };
    let manifest: Value = serde_json::from_slice(&document(&json!("manifest.json"))?)?;
    let layers = manifest[0]["Layers"].as_array().into_iter().flatten().map(layer).collect::<Result<_>>()?;
    Ok(Packed { platform, config: document(&manifest[0]["Config"])?, layers })
}
