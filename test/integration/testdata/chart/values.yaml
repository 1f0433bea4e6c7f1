size: small
db: {enabled: true}
