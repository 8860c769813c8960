//! An LLVM from conda-forge, for a machine that has none that fits.
//!
//! It compiles programs for the host, as a distribution's clang would. Only the code that is loaded
//! into it is built with conda-forge's own C and C++ libraries.

use anyhow::{Context, Result, ensure};
use enzyme_toolchain::{Llvm, Setup, progress_bar, read_verified};
use fs_err::os::unix::fs::symlink;
use indicatif::{HumanBytes, ProgressBar};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_package_streaming::read::extract_conda_via_streaming;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

/// Each line has a package's SHA-256 digest, its size, and its path in the channel.
const PACKAGES: &str = include_str!("private_llvm.txt");
/// clang would prefer these to the host's, so they go in a directory that it does not search.
const FOR_PLUGINS: [&str; 4] = ["kernel-headers_", "libgcc-devel_", "libstdcxx-devel_", "sysroot_"];

const PROGRAM_OPTIONS: &str = "--target=x86_64-unknown-linux-gnu -frtlib-add-rpath\n";
const PLUGIN_OPTIONS: &str = "--sysroot=<CFGDIR>/../for-plugins/x86_64-conda-linux-gnu/sysroot
--gcc-toolchain=<CFGDIR>/../for-plugins
$-fuse-ld=lld
$-L<CFGDIR>/../lib
$-Xlinker
$-rpath=<CFGDIR>/../lib
";

struct Package {
    digest: &'static str,
    bytes: u64,
    path: &'static str,
    file: &'static str,
}

fn packages() -> impl Iterator<Item = Package> {
    PACKAGES.lines().filter_map(|line| {
        let [digest, bytes, path] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        Some(Package { digest, bytes: bytes.parse().ok()?, path, file: path.split_once('/')?.1 })
    })
}

fn bar(message: &'static str) -> Result<ProgressBar> {
    let total = packages().map(|package| package.bytes).sum();
    Ok(progress_bar(total, "{bytes}/{total_bytes} {eta}")?.with_message(message))
}

fn go_on() -> Result<()> {
    ensure!(!enzyme_process::interrupted(), "interrupted");
    Ok(())
}

fn download(agent: &ureq::Agent, package: &Package, file: &Path, bar: &ProgressBar) -> Result<()> {
    let channel =
        Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into()));
    let url = channel.base_url.url().join(package.path)?;
    let mut body = agent.get(url.as_str()).call()?.into_body().into_reader().take(package.bytes);
    let mut partial = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    while std::io::copy(&mut body.by_ref().take(1 << 16), &mut bar.wrap_write(&mut partial))? > 0 {
        go_on()?;
    }
    read_verified(partial.path(), package.digest)?;
    fs_err::set_permissions(partial.path(), std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    partial.persist(file)?;
    Ok(())
}

/// Gets each package that `directory` does not have yet.
pub fn download_to(directory: &Path) -> Result<()> {
    let roots = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
    let agent = ureq::Agent::config_builder()
        .tls_config(roots.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(1800)))
        .build()
        .into();
    let bar = bar("Downloading LLVM")?;
    eprintln!(
        "Downloading LLVM from conda-forge ({})",
        HumanBytes(bar.length().unwrap_or_default())
    );
    for package in packages() {
        let file = directory.join(package.file);
        if read_verified(&file, package.digest).is_ok() {
            bar.inc(package.bytes);
        } else {
            download(&agent, &package, &file, &bar).with_context(|| {
                format!(
                    "cannot download {} (`cargo enzyme setup --help` shows how to work offline)",
                    package.file
                )
            })?;
        }
    }
    Ok(())
}

/// Installs it, unless it is there, from a directory of `downloads` if one is given.
pub fn install(setup: &Setup, downloads: Option<&Path>) -> Result<Llvm> {
    let root = Llvm::private_root()?;
    if !root.exists() {
        ensure!(cfg!(target_arch = "x86_64"), "a private LLVM is only to be had for x86-64");
        let (staged, fetched) =
            (setup.scratch().join("llvm"), tempfile::tempdir_in(setup.scratch())?);
        if downloads.is_none() {
            download_to(fetched.path())?;
        }
        unpack(downloads.unwrap_or(fetched.path()), &staged)?;
        configure(&staged)?;
        fs_err::rename(staged, &root)?;
    }
    Llvm::find(Some(&root))
}

fn unpack(downloads: &Path, root: &Path) -> Result<()> {
    let bar = bar("Unpacking LLVM")?;
    for package in packages() {
        go_on()?;
        let archive = read_verified(&downloads.join(package.file), package.digest)?;
        let is_for_plugins = FOR_PLUGINS.iter().any(|name| package.file.starts_with(name));
        let destination = root.join(if is_for_plugins { "for-plugins" } else { "" });
        extract_conda_via_streaming(bar.wrap_read(archive.as_slice()), &destination)
            .with_context(|| format!("cannot unpack {}", package.file))?;
    }
    Ok(())
}

fn configure(root: &Path) -> Result<()> {
    for entry in fs_err::read_dir(root.join("bin"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "cfg") {
            fs_err::remove_file(path)?;
        }
    }
    // It has no plugin for the host's linker, so only lld can do LTO.
    symlink("ld.lld", root.join("bin/ld"))?;
    // An OpenMP program gets this directory as its run path.
    let runtimes = root.join("lib/clang/22/lib/x86_64-unknown-linux-gnu");
    fs_err::create_dir_all(&runtimes)?;
    symlink("../../../../libomp.so", runtimes.join("libomp.so"))?;
    for driver in ["clang", "clang++"] {
        fs_err::write(root.join(format!("bin/{driver}.cfg")), PROGRAM_OPTIONS)?;
    }
    Ok(fs_err::write(Llvm::plugin_configuration(root), PLUGIN_OPTIONS)?)
}
