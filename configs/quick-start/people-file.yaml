name: people-file
type: sink
class: file
processingGuarantees: EFFECTIVELY_ONCE
config:
  path: people.jsonl
  transforms: contact
  transforms.contact.type: org.apache.kafka.connect.transforms.ReplaceField$Value
  transforms.contact.include: firstName,lastName,email
