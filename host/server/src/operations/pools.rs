use hodei_k8s::{Claim, Name, PlannedDisruption, PoolId, PoolStatus};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kept, List, listing};
use crate::{
    api::{Call, Input, Json, NoQuery, Reply},
    problem::Problem,
};

pub(super) async fn list(call: Call, _: NoQuery, (): ()) -> Reply<Json<List<PoolStatus>>> {
    listing(&call, call.tenant.pools().await)
}

pub(super) async fn plan(call: Call, _: NoQuery, (): ()) -> Reply<Json<List<PlannedDisruption>>> {
    listing(&call, call.tenant.plan().await)
}

fn pool(call: &Call) -> Reply<PoolId> {
    Ok(PoolId::new(call.tenant.name().clone(), call.parameter("pool")?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Naming {
    /// An id that no other claim has, such as a UUID. Repeating the claim then gives the same worker.
    id: Option<Name>,
}

/// A warm worker is running already, so nothing that a caller asked of it could be honoured.
pub(super) struct NoBody;

impl Input for NoBody {
    fn read(body: &[u8]) -> Reply<Self> {
        let why = "a claim takes no body: put its id in `?id=`, and hand the job its input by `exec`";
        [&b""[..], b"{}", b"null"]
            .contains(&body.trim_ascii())
            .then_some(Self)
            .ok_or_else(|| Problem::malformed(why))
    }

    fn describe(_: &mut schemars::SchemaGenerator) -> Option<serde_json::Value> {
        None
    }
}

pub(super) async fn claim(call: Call, query: Naming, _: NoBody) -> Reply<Json<Claim>> {
    let (pools, pool) = (call.provider.pools(), pool(&call)?);
    Ok(Json(match query.id {
        Some(id) => pools.claim_as(&pool, id).await?,
        None => pools.claim(&pool).await?,
    }))
}

pub(super) async fn claims(call: Call, _: NoQuery, (): ()) -> Reply<Json<List<Claim>>> {
    listing(&call, call.provider.pools().claims(&pool(&call)?))
}

pub(super) async fn remove_disowned(
    call: Call,
    _: NoQuery,
    Json(kept): Json<Kept<Name>>,
) -> Reply<Json<List<Claim>>> {
    let stays = kept.into_test();
    listing(
        &call,
        call.provider.pools().remove_disowned(&pool(&call)?, |claim, at| stays(&claim.id, at)).await?,
    )
}

pub(super) async fn release(call: Call, _: NoQuery, (): ()) -> Reply<()> {
    Ok(call.provider.pools().withdraw(&pool(&call)?, &call.parameter("claim")?).await?)
}
