//! Saving, listing and deleting the documents of alert rules.

use weir_model::alert::AlertRule;

use crate::{Result, Store, json::unwrapped, json_text};

impl Store {
    pub async fn alert_rules(&self) -> Result<Vec<AlertRule>> {
        Ok(unwrapped(sqlx::query_scalar("select document from alert_rules order by name").fetch_all(&self.pool).await?))
    }

    pub async fn save_alert_rule(&self, rule: &AlertRule) -> Result<()> {
        let sql = "insert into alert_rules values ($1, $2, $3::text::json)
                   on conflict (name) do update set project = $2, document = excluded.document";
        let mut tx = self.begin().await?;
        crate::teams::ensure_project(&mut tx, &rule.project).await?;
        sqlx::query(sql).bind(&rule.name).bind(&rule.project).bind(json_text(rule)?).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    pub async fn delete_alert_rule(&self, name: &str) -> Result<()> {
        sqlx::query("delete from alert_rules where name = $1").bind(name).execute(&self.pool).await?;
        Ok(())
    }
}
