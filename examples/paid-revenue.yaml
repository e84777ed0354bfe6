# Paid revenue per shop from a MySQL binlog, less refunds, and right through updates and deletes.
name: paid-revenue
timezone: Asia/Shanghai
nodes:
  # Canal writes the changes of both tables to one stream. For Debezium, say `changes: debezium`.
  - id: orders
    type: source
    stream: shop-binlog
    changes: canal
    table: orders
    key: [id]
    fields: {id: int, shop: string, amount: "decimal(12,2)", status: string}
  - id: refunds
    type: source
    stream: shop-binlog
    changes: canal
    table: refunds
    key: [id]
    fields: {id: int, order_id: int, amount: "decimal(12,2)"}
  - id: per_shop
    type: sql
    query: |
      with refunded as (
        select order_id, sum(amount) as amount
        from refunds
        group by order_id
      )
      select o.shop, count(*) as orders,
        sum(o.amount - coalesce(r.amount, 0)) as revenue
      from orders o
      left join refunded r on r.order_id = o.id
      where o.status = 'paid'
      group by o.shop
  - {id: revenue, type: output, input: per_shop, stream: paid-revenue}
