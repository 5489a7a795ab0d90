//! Unpacks a version's files and options, each step only once it is known to fit in the agent's memory.

use std::io::{self, BufRead, BufReader};

use pinnace_crds::{BundleResource, DeploymentOptions, Files, InvalidResource, MAX_CONTENT_BYTES};
use pinnace_protocol::Packed;
use pinnace_render::memory::{self, Weight};
use pinnace_render::{Render, Renderer, Tree, tree};
use pinnace_yaml::{Budget, MAX_ALIAS_BYTES};
use serde::de::DeserializeOwned;

use super::converge::IN_FLIGHT;
use super::prepare::Failure;

/// Files up to this size are unpacked without waiting for a turn.
const SMALL_BYTES: usize = 1 << 20;
/// The same for the memory that their objects take.
const LIGHT_BYTES: usize = 8 << 20;
/// How often an object is in memory while it is applied: as it is declared, sent, and given back.
const APPLY_COPIES: usize = 6;

fn unknown_form(what: &str) -> Failure {
    Failure::Final(format!("the bundle's {what} are in a form that this agent does not know"))
}

/// For options, which are small as text.
pub(super) fn parse<T: DeserializeOwned>(packed: &Packed, what: &str) -> Result<T, Failure> {
    let json = packed.unpack().map_err(|error| Failure::Final(error.to_string()))?;
    crate::memory::ensure_room_for_values(&json, &format!("reading its {what}"))?;
    serde_json::from_slice(&json).map_err(|_| unknown_form(what))
}

/// None unless the files, and all that they can turn into without a tool, are small.
pub(super) fn unpack_if_small(content: &Packed) -> Option<Tree> {
    let Files { resources } = serde_json::from_slice(&content.unpack_up_to(SMALL_BYTES).ok()?).ok()?;
    if unpacked_size(&resources, SMALL_BYTES) > SMALL_BYTES {
        return None;
    }
    let files = tree::decode(resources).ok()?;

    // Aliases, and the copies that a JSON Patch makes, can make much of little.
    let weight = weigh_manifests(&files);
    let may_copy = |(name, bytes): (&String, &Vec<u8>)| {
        name.contains("_patch.") && bytes.windows(4).any(|word| word == b"copy")
    };
    (weight.peak() <= LIGHT_BYTES && !weight.has_aliases && !files.iter().any(may_copy)).then_some(files)
}

pub(super) fn unpack(content: &Packed) -> Result<Tree, Failure> {
    const STEP: &str = "unpacking its files";
    content.verify().map_err(|error| Failure::Final(error.to_string()))?;
    let unreadable = |error: io::Error| Failure::Passing(format!("cannot read the bundle's files: {error}"));

    // The parser's buffer grows to hold the longest string, which is then copied.
    let (size, longest) = measure(content).map_err(unreadable)?;
    memory::ensure(size + 2 * longest, STEP)?;
    let reader = BufReader::new(content.reader().map_err(unreadable)?);
    let Files { resources } = serde_json::from_reader(reader).map_err(|_| unknown_form("files"))?;

    // Each file takes the place of its encoded form, so only what they grow by is needed.
    let room = memory::free().unwrap_or(MAX_CONTENT_BYTES);
    let encoded: usize = resources.iter().map(|file| file.content.len()).sum();
    let growth = unpacked_size(&resources, room / 2).saturating_sub(encoded);
    memory::ensure(growth.saturating_add(longest), STEP)?;
    Ok(tree::decode(resources)?)
}

/// The length of the JSON, and of the longest string in it.
fn measure(content: &Packed) -> io::Result<(usize, usize)> {
    let mut reader = BufReader::new(content.reader()?);
    let mut size = 0;
    let mut start = 0;
    let mut longest = 0;
    let mut is_escaped = false;
    while let buffer @ [_, ..] = reader.fill_buf()? {
        for &byte in buffer {
            size += 1;
            if byte == b'"' && !is_escaped {
                longest = longest.max(size - start);
                start = size;
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        let length = buffer.len();
        reader.consume(length);
    }
    Ok((size, longest))
}

/// It is `usize::MAX` if a compressed file unpacks to more than `most`.
fn unpacked_size(resources: &[BundleResource], most: usize) -> usize {
    let size = |file: &BundleResource| {
        if !file.encoding.ends_with("+gz") {
            return file.content.len();
        }
        match file.decode(&mut { most }) {
            Ok(bytes) => bytes.len(),
            Err(InvalidResource::TooLarge) => usize::MAX,
            Err(_) => 0,
        }
    };
    resources.iter().map(size).fold(0, usize::saturating_add)
}

/// They are parsed one after another.
fn weigh_manifests(files: &Tree) -> Weight {
    let is_manifest =
        |name: &str| [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
    let mut total = Weight::default();
    for (_, bytes) in files.iter().filter(|(name, _)| is_manifest(name)) {
        let weight = memory::weigh_text(bytes);
        total.bytes += weight.bytes;
        total.has_aliases |= weight.has_aliases;
        total.scratch = total.scratch.max(weight.scratch);
    }
    total
}

/// A renderer for files of any size, if there is room for its work. A tool and its output are watched as it runs.
pub(super) fn renderer(files: Tree, options: DeploymentOptions) -> Result<Renderer, Failure> {
    const STEP: &str = "rendering it";
    let size: usize = files.values().map(Vec::len).sum();
    let largest = files.values().map(Vec::len).max().unwrap_or(0);
    let is_for_a_tool = |name: &String| name.ends_with("Chart.yaml") || name.contains("kustomization.y");
    let has_tool_files = files.keys().any(is_for_a_tool);
    let parsed = weigh_manifests(&files).peak();

    // Overlays are laid over the manifests at once.
    if !has_tool_files || !options.yaml.overlays.is_empty() {
        memory::ensure(parsed, STEP)?;
    }
    // The parser's own count is exact, and has the aliases too.
    let budget = Budget::new(MAX_ALIAS_BYTES, memory::free().unwrap_or(usize::MAX));
    let renderer = Renderer::within(files, options, budget)?;

    // A tool gets a cleaned copy of the files.
    memory::ensure(if renderer.needs_tools() { size + 2 * largest } else { parsed }, STEP)?;
    Ok(renderer)
}

fn weights(render: &Render) -> Vec<usize> {
    render.objects.iter().map(|object| memory::weigh_value(&object.value)).collect()
}

pub(super) fn is_light(render: &Render) -> bool {
    weights(render).iter().sum::<usize>() <= LIGHT_BYTES
}

/// A stored release is applied again at each start, so one that does not fit must never be stored.
pub(super) fn ensure_room_to_apply(render: &Render) -> Result<(), Failure> {
    let mut weights = weights(render);
    weights.sort_unstable();
    let at_once: usize = weights.iter().rev().take(IN_FLIGHT).sum();

    // By then the render itself is out of memory.
    let needed = (at_once * APPLY_COPIES).saturating_sub(weights.iter().sum());
    if needed > LIGHT_BYTES {
        memory::ensure(needed, "applying its largest objects")?;
    }
    Ok(())
}
