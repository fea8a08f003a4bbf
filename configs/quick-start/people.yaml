name: people
type: source
class: data-generator
sinkTubeName: people-file
config:
  count: 1000
  sleepBetweenMessages: 0
