//! DynamoDB: one table, whose items have a partition `p`, a key `k` and a value `v`.

mod api;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use ws_shared::problem::Problem;

use super::limits::{self, MAX_KEY_BYTES, is_storable};
use super::{Database, Item, Order, READ_TOGETHER, Write, outage};
use api::{Api, Backoff, Refusal};

const FORMAT: &str = "1";
/// The partition and key of the item that holds it.
const FORMAT_KEY: &str = "format";
const CONDITION_FAILED: &str = "ConditionalCheckFailed";
const KEYS_IN_A_BATCH: usize = 100;
const CREATION_TIME: Duration = Duration::from_secs(120);
const SETUP_HINT: &str = "check AWS_REGION, AWS_ENDPOINT_URL_DYNAMODB, the credentials and their permissions";

pub struct DynamoDb {
    api: Api,
    table: String,
    name: String,
}

impl DynamoDb {
    /// `variables` are the environment's.
    pub async fn open(table: &str, variables: &[(String, String)]) -> Result<Self> {
        if !(3..=255).contains(&table.len()) || !table.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            let hint = "give dynamodb://TABLE, with 3 to 255 letters, digits, '.', '_' and '-'";
            return Err(Problem::invalid("that cannot be the name of a DynamoDB table", hint).into());
        }
        let name = format!("dynamodb://{table}");
        let opened = async {
            let database = Self { api: Api::new(variables)?, table: table.into(), name: name.clone() };
            database.ensure_table().await?;
            database.ensure_format().await.map(|()| database)
        };
        opened.await.map_err(|cause| outage::unusable(&name, cause, SETUP_HINT))
    }

    async fn ensure_table(&self) -> Result<()> {
        let keys = json!([{ "AttributeName": "p", "KeyType": "HASH" }, { "AttributeName": "k", "KeyType": "RANGE" }]);
        let types = ["p", "k"].map(|name| json!({ "AttributeName": name, "AttributeType": "S" }));
        let mut backoff = Backoff::lasting(CREATION_TIME);
        loop {
            let described = self.api.call("DescribeTable", json!({ "TableName": self.table })).await;
            match Refusal::allow("ResourceNotFoundException", described)?.as_ref().map(|reply| &reply["Table"]) {
                None => {
                    let table = json!({
                        "TableName": self.table, "KeySchema": keys, "AttributeDefinitions": types,
                        "BillingMode": "PAY_PER_REQUEST",
                    });
                    Refusal::allow("ResourceInUseException", self.api.call("CreateTable", table).await)?;
                }
                Some(table) if table["KeySchema"] != keys => {
                    let hint = "name a new table, or one with the string keys p (partition) and k (sort)";
                    return Err(Problem::invalid(format!("{} has other keys than wsd uses", self.name), hint).into());
                }
                Some(table) if table["TableStatus"] != "CREATING" => return Ok(()),
                Some(_) => {}
            }
            ensure!(backoff.sleep().await, "the new table is not ready after {CREATION_TIME:?}");
        }
    }

    async fn ensure_format(&self) -> Result<()> {
        loop {
            if let Some(found) = self.read(vec![item_key(FORMAT_KEY, FORMAT_KEY)]).await?.pop() {
                return Ok(outage::require_format(&self.name, &found.value, FORMAT)?);
            }
            self.write(&[Write { value: Some(FORMAT.into()), ..Write::delete(FORMAT_KEY, FORMAT_KEY) }.if_absent()])
                .await?;
        }
    }

    /// A plain read, even a consistent one, can fall between the items of one transaction.
    async fn read_together(&self, item_keys: &[Value]) -> Result<Vec<Item>> {
        let gets =
            Vec::from_iter(item_keys.iter().map(|key| json!({ "Get": { "TableName": self.table, "Key": key } })));
        let reply = self.api.call("TransactGetItems", json!({ "TransactItems": gets })).await?;
        list(&reply["Responses"])?.iter().map(|one| &one["Item"]).filter(|one| !one.is_null()).map(item).collect()
    }

    async fn read_batch(&self, item_keys: &[Value]) -> Result<Vec<Item>> {
        let (mut left, mut found, mut backoff) = (item_keys.to_vec(), Vec::new(), Backoff::new());
        loop {
            let request = json!({ "RequestItems": { &self.table: { "Keys": left, "ConsistentRead": true } } });
            let reply = self.api.call("BatchGetItem", request).await?;
            for one in reply["Responses"][&self.table].as_array().into_iter().flatten() {
                found.push(item(one)?);
            }
            left = reply["UnprocessedKeys"][&self.table]["Keys"].as_array().cloned().unwrap_or_default();
            if left.is_empty() {
                return Ok(found);
            }
            ensure!(backoff.sleep().await, "it keeps leaving keys unread");
        }
    }

    async fn read(&self, item_keys: Vec<Value>) -> Result<Vec<Item>> {
        if (1..=READ_TOGETHER).contains(&item_keys.len()) {
            return self.read_together(&item_keys).await;
        }
        Ok(try_join_all(item_keys.chunks(KEYS_IN_A_BATCH).map(|some| self.read_batch(some))).await?.concat())
    }

    async fn query(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        let is_ascending = order == Order::Ascending;
        let mut request = json!({
            "TableName": self.table, "ConsistentRead": true, "ScanIndexForward": is_ascending,
            "KeyConditionExpression": "p = :p", "ExpressionAttributeValues": { ":p": { "S": partition } },
        });
        // DynamoDB refuses a bound that is empty or too long. Then the range is wider, and is narrowed below.
        let bound = after.map(|after| ws_shared::text::truncate(after, MAX_KEY_BYTES));
        if let Some(bound) = bound.filter(|bound| !bound.is_empty() && (is_ascending || after == Some(bound))) {
            request["KeyConditionExpression"] =
                format!("p = :p AND k {} :k", if is_ascending { '>' } else { '<' }).into();
            request["ExpressionAttributeValues"][":k"] = json!({ "S": bound });
        }
        let is_beyond = |key: &str| after.is_none_or(|after| if is_ascending { key > after } else { key < after });
        let mut found = Vec::new();
        while found.len() < limit {
            request["Limit"] = (limit - found.len()).min(1000).into();
            let mut reply = self.api.call("Query", request.clone()).await?;
            for one in list(&reply["Items"])? {
                found.extend(Some(item(one)?).filter(|item| is_beyond(&item.key)));
            }
            match reply["LastEvaluatedKey"].take() {
                Value::Null => break,
                last => request["ExclusiveStartKey"] = last,
            }
        }
        Ok(found)
    }

    async fn write(&self, writes: &[Write]) -> Result<bool> {
        let actions = Vec::from_iter(writes.iter().map(|write| action(&self.table, write)));
        let result = self.api.call("TransactWriteItems", json!({ "TransactItems": actions })).await;
        Ok(Refusal::allow(CONDITION_FAILED, result)?.is_some())
    }
}

fn item_key(partition: &str, key: &str) -> Value {
    json!({ "p": { "S": partition }, "k": { "S": key } })
}

fn list(value: &Value) -> Result<&Vec<Value>> {
    value.as_array().context("its answer lacks the items")
}

fn item(value: &Value) -> Result<Item> {
    let text = |name| value[name]["S"].as_str().map(str::to_owned).context("the table has an item that is not wsd's");
    Ok(Item { key: text("k")?, value: text("v")? })
}

fn action(table: &str, Write { partition, key, value, expected }: &Write) -> Value {
    let (mut action, mut item_key) = (json!({ "TableName": table }), item_key(partition, key));
    let (kind, field) = match value {
        _ if expected.as_ref() == Some(value) => ("ConditionCheck", "Key"),
        None => ("Delete", "Key"),
        Some(value) => {
            item_key["v"] = json!({ "S": value });
            ("Put", "Item")
        }
    };
    action[field] = item_key;
    match expected {
        None => {}
        Some(None) => action["ConditionExpression"] = "attribute_not_exists(p)".into(),
        Some(Some(old)) => {
            action["ConditionExpression"] = "v = :old".into();
            action["ExpressionAttributeValues"] = json!({ ":old": { "S": old } });
        }
    }
    json!({ kind: action })
}

#[async_trait]
impl Database for DynamoDb {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        let keys = BTreeSet::from_iter(keys.iter().filter(|key| is_storable(partition) && is_storable(key)));
        let item_keys = keys.into_iter().map(|key| item_key(partition, key)).collect();
        self.read(item_keys).await.map_err(|cause| outage::unavailable(&self.name, &cause))
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        if !is_storable(partition) {
            return Ok(Vec::new());
        }
        self.query(partition, after, order, limit).await.map_err(|cause| outage::unavailable(&self.name, &cause))
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        limits::check(&writes)?;
        Ok(writes.is_empty() || self.write(&writes).await.map_err(|cause| outage::unavailable(&self.name, &cause))?)
    }
}
