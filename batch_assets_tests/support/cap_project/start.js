// Serves the model with CAP on a port of its own, and the gateway in front of it on the port given.
const { once } = require('node:events')
const cds = require('@sap/cds')
const express = require('express')
const gateway = require('./gateway')

async function main(port) {
  cds.root = __dirname
  await cds.plugins
  const app = (cds.app = express())
  const server = app.listen(0, '127.0.0.1')
  server.keepAliveTimeout = 0
  await once(server, 'listening')
  const target = `http://127.0.0.1:${server.address().port}`

  const model = await cds.load('*')
  cds.model = cds.compile.for.nodejs(model)
  await cds.deploy(model).to(await cds.connect.to('db'))
  app.use(require('@cap-js-community/odata-v2-adapter')({ target, compression: false, registerOnListening: false }))
  await cds.serve('all').in(app)
  await cds.emit('served', cds.services)

  gateway(target, cds.db).listen(port, '127.0.0.1').keepAliveTimeout = 0
}

process.stdin.on('end', () => process.exit()).resume() // the owner holds this pipe open for as long as it lives
main(Number(process.argv[2]))
