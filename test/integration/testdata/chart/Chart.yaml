apiVersion: v2
name: shop
version: 1.0.0
dependencies:
  - {name: db, version: 1.0.0, condition: db.enabled}
