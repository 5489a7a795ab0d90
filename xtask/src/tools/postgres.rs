//! PostgreSQL, with the libraries that it links to.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::archive::Archive;

const ARCHIVES: &[Archive] = &[
    Archive {
        file: "cyrus-sasl-2.1.28-hac629b4_1.conda",
        sha256: "7684da83306bb69686c0506fb09aa7074e1a55ade50c3a879e4e5df6eebb1009",
    },
    Archive {
        file: "icu-78.3-py310h44b86e0_2.conda",
        sha256: "9f07834f0c546ab14d885ce0366285f61f44e326c0edd1fc63b8294e113ae432",
    },
    Archive {
        file: "keyutils-1.6.3-h7cc23a3_1.conda",
        sha256: "dd053c96dcb0dcfd59422aefea9d2fe937a190167f34fba7893ec1e10a7e8963",
    },
    Archive {
        file: "krb5-1.22.2-hbc21106_2.conda",
        sha256: "2a5c38c85e63df84c4e69ee71439841ce570d259ae3060627bb9a49a938d66f4",
    },
    Archive {
        file: "libgcc-16.2.0-ha9f2e26_7.conda",
        sha256: "e031634c3a928f9594eba868bc46ef5230d6571a364a0c63215b06c4563bfcea",
    },
    Archive {
        file: "libiconv-1.18-h0cb94f2_3.conda",
        sha256: "f943117edb9cd4d9c61cc972eee5a34291dc55ea7a6e9e38da104995841cbcb6",
    },
    Archive {
        file: "libpq-18.6-h3883810_3.conda",
        sha256: "60fa3b973f6f68a367171336382d801404ee7b38c987c3b6a55c207086f736de",
    },
    Archive {
        file: "libstdcxx-16.2.0-h934c35e_7.conda",
        sha256: "fa7018298629fc429971fffd6ecba3d27a7b02e4e890d6a93ea01ffebe8cb745",
    },
    Archive {
        file: "liburing-2.14-hb700be7_0.conda",
        sha256: "3d17b7aa90610afc65356e9e6149aeac0b2df19deda73a51f0a09cf04fd89286",
    },
    Archive {
        file: "libxml2-16-2.15.4-hf3af7cc_1.conda",
        sha256: "d1906463070c21f3215cd5de93164f31c44d5bac6ae9b5d8f5adf42b1e304039",
    },
    Archive {
        file: "libzlib-1.3.2-h25fd6f3_3.conda",
        sha256: "eb8a0db0aa570124f7d2a93d7c7f596e3390df5e047818d873baad32985fc736",
    },
    Archive {
        file: "lz4-c-1.10.0-hee9eb32_2.conda",
        sha256: "b8c0e930183e6b7f83cd35ace102f2b8c2f0faae41dc05255dc72f247dfc556a",
    },
    Archive {
        file: "ncurses-6.6-hdb14827_1.conda",
        sha256: "5d46557214ed184381dafe835b7c94a474a1c3b307a08a250b1ea4779b44ffb3",
    },
    Archive {
        file: "openldap-2.6.13-hbde042b_0.conda",
        sha256: "21c4f6c7f41dc9bec2ea2f9c80440d9a4d45a6f2ac13243e658f10dcf1044146",
    },
    Archive {
        file: "openssl-3.6.5-h781a0a9_0.conda",
        sha256: "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
    },
    Archive {
        file: "postgresql-18.6-hcb5e64f_3.conda",
        sha256: "e764d45ed304b00810b66aed3dda1cabfe81e724455ad91217fcb83fc3f9f5c5",
    },
    Archive {
        file: "readline-8.3-hd6e31c0_1.conda",
        sha256: "01b3fe073a66e321970d09e04b388708f8cbdca5cdfbfcb7c9eeb470ad10383d",
    },
    Archive {
        file: "noarch/tzdata-2026c-h151e31d_0.conda",
        sha256: "b928c30ddcb0e3f544c6eade8352737e6e610e263276b90232db6a578ef899d8",
    },
    Archive {
        file: "zstd-1.5.7-hb78ec9c_7.conda",
        sha256: "47d682b9f6d6ec9eb1a6e6c3e75ea6273e899e78fb7fc59f81d39745009fbc60",
    },
];
/// They look for the time zones under the folder that they were built for.
const RELOCATED: [&str; 2] = ["bin/initdb", "bin/postgres"];

pub fn install(root: &Path) -> Result<()> {
    let (prefix, receipt) = (root.join("postgres"), root.join("postgres.sha256"));
    let wanted =
        format!("{}{}", prefix.display(), String::from_iter(ARCHIVES.iter().map(|archive| archive.sha256)));
    if std::fs::read_to_string(&receipt).is_ok_and(|found| found == wanted) && prefix.exists() {
        return Ok(());
    }
    if prefix.exists() {
        std::fs::remove_dir_all(&prefix)?;
    }
    for archive in ARCHIVES {
        let unpacked = archive.fetch(root)?;
        let list: Value = serde_json::from_slice(&std::fs::read(unpacked.path().join("info/paths.json"))?)?;
        for entry in list["paths"].as_array().into_iter().flatten() {
            let name = entry["_path"].as_str().context("a package's list of files is damaged")?;
            let (from, to) = (unpacked.path().join(name), prefix.join(name));
            if let Some(placeholder) =
                entry["prefix_placeholder"].as_str().filter(|_| RELOCATED.contains(&name))
            {
                std::fs::write(
                    &from,
                    relocate(std::fs::read(&from)?, placeholder.as_bytes(), prefix.as_os_str().as_bytes())?,
                )?;
            }
            std::fs::create_dir_all(to.parent().unwrap_or(&prefix))?;
            std::fs::rename(from, to)?;
        }
    }
    Ok(std::fs::write(receipt, wanted)?)
}

/// Changes the C strings that start with the placeholder. Each keeps its room.
fn relocate(mut program: Vec<u8>, placeholder: &[u8], prefix: &[u8]) -> Result<Vec<u8>> {
    ensure!(
        prefix.len() <= placeholder.len(),
        "PostgreSQL cannot be installed in a folder with so long a path"
    );
    for text in program.split_mut(|byte| *byte == 0) {
        if let Some(rest) = text.strip_prefix(placeholder) {
            let mut new = [prefix, rest].concat();
            new.resize(text.len(), 0);
            text.copy_from_slice(&new);
        }
    }
    Ok(program)
}
