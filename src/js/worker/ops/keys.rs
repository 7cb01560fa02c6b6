//! Public-key signatures: RSA, ECDSA and Ed25519. Keys cross to JavaScript as DER in base64url.

use aws_lc_rs::encoding::{AsBigEndian, AsDer};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::{self as scheme, EcdsaKeyPair, Ed25519KeyPair, KeyPair, ParsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use boa_engine::{JsResult, JsValue, js_error};
use serde_json::{Value, json};
use x509_cert::der::{Decode, Encode};

use super::{Op, Table};

pub const TABLE: Table =
    &[("readKey", read), ("readJwk", read_jwk), ("generateKey", generate), ("sign", sign), ("verify", verify)];

/// An elliptic curve, with the hash that goes with it.
struct Curve {
    name: &'static str,
    openssl_name: &'static str,
    hash: &'static str,
    bytes: usize,
    /// For a signature in DER, and for one of fixed length.
    signing: [&'static scheme::EcdsaSigningAlgorithm; 2],
}

static CURVES: [Curve; 3] = [
    Curve {
        name: "P-256",
        openssl_name: "prime256v1",
        hash: "sha256",
        bytes: 32,
        signing: [&scheme::ECDSA_P256_SHA256_ASN1_SIGNING, &scheme::ECDSA_P256_SHA256_FIXED_SIGNING],
    },
    Curve {
        name: "P-384",
        openssl_name: "secp384r1",
        hash: "sha384",
        bytes: 48,
        signing: [&scheme::ECDSA_P384_SHA384_ASN1_SIGNING, &scheme::ECDSA_P384_SHA384_FIXED_SIGNING],
    },
    Curve {
        name: "P-521",
        openssl_name: "secp521r1",
        hash: "sha512",
        bytes: 66,
        signing: [&scheme::ECDSA_P521_SHA512_ASN1_SIGNING, &scheme::ECDSA_P521_SHA512_FIXED_SIGNING],
    },
];

fn curve(name: &str) -> Option<&'static Curve> {
    CURVES.iter().find(|curve| curve.name == name || curve.openssl_name == name)
}

/// The key's kind, its public half as `spki` and `jwk`, and its private half, if given, as `pkcs8`.
fn describe(der: &[u8]) -> Option<Value> {
    let private = |spki: &[u8], pkcs8: &[u8], secret: Option<&[u8]>| {
        let mut key = describe_public(spki)?;
        (key["pkcs8"], key["d"]) = (BASE64.encode(pkcs8).into(), secret.map(|d| BASE64.encode(d)).into());
        Some(key)
    };
    if let Ok(pair) = rsa::KeyPair::from_pkcs8(der).or_else(|_| rsa::KeyPair::from_der(der)) {
        return private(pair.public_key().as_ref(), pair.as_der().ok()?.as_ref(), None);
    }
    if let Some(pair) = CURVES.iter().find_map(|curve| EcdsaKeyPair::from_private_key_der(curve.signing[0], der).ok()) {
        let secret = pair.private_key().as_be_bytes().ok()?;
        return private(pair.public_key().as_ref(), pair.to_pkcs8v1().ok()?.as_ref(), Some(secret.as_ref()));
    }
    if let Ok(pair) = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der) {
        let seed = pair.seed().ok()?.as_be_bytes().ok()?;
        return private(pair.public_key().as_ref(), pair.to_pkcs8v1().ok()?.as_ref(), Some(seed.as_ref()));
    }
    match x509_cert::Certificate::from_der(der) {
        Ok(certificate) => describe_public(&certificate.tbs_certificate.subject_public_key_info.to_der().ok()?),
        Err(_) => describe_public(der),
    }
}

/// It takes SPKI, PKCS #1 or a bare point.
fn describe_public(der: &[u8]) -> Option<Value> {
    if let Ok(key) = rsa::PublicKey::from_der(der) {
        let [n, e] =
            [key.modulus(), key.exponent()].map(|number| BASE64.encode(number.big_endian_without_leading_zero()));
        return Some(json!({
            "kind": "rsa", "details": { "modulusLength": key.modulus_len() * 8 },
            "spki": BASE64.encode(key.as_der().ok()?.as_ref()), "jwk": { "kty": "RSA", "n": n, "e": e },
        }));
    }
    let spki = |scheme| Some(ParsedPublicKey::new(scheme, der).ok()?.as_der().ok()?.as_ref().to_vec());
    if let Some((curve, spki)) = CURVES.iter().find_map(|curve| Some((curve, spki(&**curve.signing[0])?))) {
        let (x, y) = spki.get(spki.len().checked_sub(2 * curve.bytes)?..)?.split_at(curve.bytes);
        return Some(json!({
            "kind": "ec", "details": { "namedCurve": curve.openssl_name }, "spki": BASE64.encode(&spki),
            "jwk": { "kty": "EC", "x": BASE64.encode(x), "y": BASE64.encode(y), "crv": curve.name },
        }));
    }
    let spki = spki(&scheme::ED25519)?;
    Some(json!({
        "kind": "ed25519", "details": {}, "spki": BASE64.encode(&spki),
        "jwk": { "crv": "Ed25519", "x": BASE64.encode(spki.last_chunk::<32>()?), "kty": "OKP" },
    }))
}

fn give_key(op: &mut Op, der: Option<Vec<u8>>) -> JsResult<JsValue> {
    let key = der.as_deref().and_then(describe);
    op.give_json(
        &key.ok_or_else(|| js_error!(TypeError: "this is no unencrypted RSA, P-256, P-384, P-521 or Ed25519 key"))?,
    )
}

fn read(op: &mut Op) -> JsResult<JsValue> {
    let der = op.bytes(0)?;
    give_key(op, Some(der))
}

fn read_jwk(op: &mut Op) -> JsResult<JsValue> {
    let jwk: Value = op.parsed(0)?;
    let part = |name: &str| BASE64.decode(jwk[name].as_str()?.trim_end_matches('=')).ok();
    let point = || Some([vec![4], part("x")?, part("y")?].concat());
    let public = || Some(rsa::PublicKeyComponents { n: part("n")?, e: part("e")? });
    let der = || match (jwk["kty"].as_str()?, part("d")) {
        ("RSA", None) => Some(public()?.as_der().ok()?.as_ref().to_vec()),
        ("RSA", Some(d)) => {
            let (p, q) = (part("p")?, part("q")?);
            let parts = rsa::KeyPairComponents {
                public_key: public()?,
                d,
                p,
                q,
                dP: part("dp")?,
                dQ: part("dq")?,
                qInv: part("qi")?,
            };
            Some(rsa::KeyPair::from_components(&parts).ok()?.as_der().ok()?.as_ref().to_vec())
        }
        ("EC", secret) => {
            let signing = curve(jwk["crv"].as_str()?)?.signing[0];
            let Some(secret) = secret else { return point() };
            let pair = EcdsaKeyPair::from_private_key_and_public_key(signing, &secret, &point()?).ok()?;
            Some(pair.to_pkcs8v1().ok()?.as_ref().to_vec())
        }
        _ if jwk["crv"] != "Ed25519" => None,
        (_, None) => part("x"),
        (_, Some(seed)) => Some(Ed25519KeyPair::from_seed_unchecked(&seed).ok()?.to_pkcs8v1().ok()?.as_ref().to_vec()),
    };
    give_key(op, der())
}

/// Its argument is `ed25519`, a curve's name, or an RSA key's size.
fn generate(op: &mut Op) -> JsResult<JsValue> {
    let rsa = |size| Some(rsa::KeyPair::generate(size).ok()?.as_der().ok()?.as_ref().to_vec());
    let der = |kind: &str| match kind {
        "ed25519" => Some(Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?.as_ref().to_vec()),
        "2048" => rsa(rsa::KeySize::Rsa2048),
        "3072" => rsa(rsa::KeySize::Rsa3072),
        "4096" => rsa(rsa::KeySize::Rsa4096),
        name => Some(EcdsaKeyPair::generate(curve(name)?.signing[0]).ok()?.to_pkcs8v1().ok()?.as_ref().to_vec()),
    };
    let kind = op.string(0)?;
    let made = der(&kind)
        .ok_or_else(|| js_error!("a key of the kind {} is not available in this JavaScript runtime", kind))?;
    give_key(op, Some(made))
}

/// How to sign.
#[derive(serde::Deserialize)]
struct Method {
    /// `rsa`, `ed25519` or a curve's name.
    kind: String,
    hash: String,
    /// PSS for RSA, and a signature of fixed length for a curve.
    variant: bool,
}

enum Algorithm {
    Rsa(&'static dyn scheme::RsaEncoding, &'static scheme::RsaParameters),
    Ecdsa(&'static scheme::EcdsaSigningAlgorithm),
    Ed25519,
}

fn algorithm(op: &mut Op) -> JsResult<Algorithm> {
    let Method { kind, hash, variant } = op.parsed(0)?;
    Ok(match (kind.as_str(), hash.as_str(), variant) {
        ("ed25519", ..) => Algorithm::Ed25519,
        ("rsa", "sha256", false) => Algorithm::Rsa(&scheme::RSA_PKCS1_SHA256, &scheme::RSA_PKCS1_2048_8192_SHA256),
        ("rsa", "sha384", false) => Algorithm::Rsa(&scheme::RSA_PKCS1_SHA384, &scheme::RSA_PKCS1_2048_8192_SHA384),
        ("rsa", "sha512", false) => Algorithm::Rsa(&scheme::RSA_PKCS1_SHA512, &scheme::RSA_PKCS1_2048_8192_SHA512),
        ("rsa", "sha256", true) => Algorithm::Rsa(&scheme::RSA_PSS_SHA256, &scheme::RSA_PSS_2048_8192_SHA256),
        ("rsa", "sha384", true) => Algorithm::Rsa(&scheme::RSA_PSS_SHA384, &scheme::RSA_PSS_2048_8192_SHA384),
        ("rsa", "sha512", true) => Algorithm::Rsa(&scheme::RSA_PSS_SHA512, &scheme::RSA_PSS_2048_8192_SHA512),
        _ if let Some(curve) = curve(&kind).filter(|curve| curve.hash == hash) => {
            Algorithm::Ecdsa(curve.signing[usize::from(variant)])
        }
        _ => return Err(js_error!("signing with {} and {} is not available in this JavaScript runtime", kind, hash)),
    })
}

fn sign(op: &mut Op) -> JsResult<JsValue> {
    let (algorithm, key, data, random) = (algorithm(op)?, op.bytes(1)?, op.bytes(2)?, SystemRandom::new());
    let signature = || match algorithm {
        Algorithm::Ed25519 => {
            Some(Ed25519KeyPair::from_pkcs8_maybe_unchecked(&key).ok()?.sign(&data).as_ref().to_vec())
        }
        Algorithm::Ecdsa(signing) => {
            Some(EcdsaKeyPair::from_pkcs8(signing, &key).ok()?.sign(&random, &data).ok()?.as_ref().to_vec())
        }
        Algorithm::Rsa(padding, _) => {
            let pair = rsa::KeyPair::from_pkcs8(&key).ok()?;
            let mut signature = vec![0; pair.public_modulus_len()];
            pair.sign(padding, &random, &data, &mut signature).ok().map(|()| signature)
        }
    };
    op.give_bytes(&signature().ok_or_else(|| js_error!("the key cannot sign"))?)
}

fn verify(op: &mut Op) -> JsResult<JsValue> {
    let checking: &'static dyn scheme::VerificationAlgorithm = match algorithm(op)? {
        Algorithm::Ed25519 => &scheme::ED25519,
        Algorithm::Ecdsa(signing) => &**signing,
        Algorithm::Rsa(_, parameters) => parameters,
    };
    Ok(scheme::UnparsedPublicKey::new(checking, op.bytes(1)?).verify(&op.bytes(2)?, &op.bytes(3)?).is_ok().into())
}
